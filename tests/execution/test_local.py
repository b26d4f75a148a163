"""`--local`, as a notebook or a script meets it. tests/commands compares it with Ray."""

import json
import subprocess
import sys

import pytest
import torch

from olora_ray import api
from tests.studies.lab import SETTINGS

HOST = """
import json, logging, sys
import datasets, optuna, transformers

def state():
    names = "", "optuna", "ray", "ray.tune", "transformers", "datasets", "matplotlib"
    loggers = {name: logging.getLogger(name) for name in names}
    return [
        {name: (logger.level, len(logger.handlers)) for name, logger in loggers.items()},
        transformers.utils.logging.is_progress_bar_enabled(),
        datasets.is_progress_bar_enabled(),
    ]

before = state()
from olora_ray import api
study = api.tune(
    tasks="CB,RTE", preset="demo", trials=4, confirm=1, local=True, results=sys.argv[1],
    settings={"train_rows": 16, "validation_rows": 8, "test_rows": 8},
)
started = sorted({"ray", "deepspeed"} & set(sys.modules))
print(json.dumps(dict(before=before, after=state(), started=started, best=study.best.run_id)))
"""


def train(tmp_path, **keywords):
    keywords = {"tasks": "CB,RTE", "settings": SETTINGS, "results": tmp_path} | keywords
    return api.train(preset="demo", local=True, **keywords)


def test_a_whole_search_imports_no_ray_and_leaves_the_hosts_logging_alone(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", HOST, tmp_path], text=True)
    host = json.loads(printed.splitlines()[-1])
    assert (host["started"], host["after"]) == ([], host["before"])
    assert (tmp_path / f"tables/runs/{host['best']}.parquet").exists()


def test_the_callers_random_numbers_and_grad_mode_are_its_own(tmp_path):
    train(tmp_path / "first")  # The first use of the demo model builds it.
    state = torch.get_rng_state()
    with torch.no_grad():
        runs = train(tmp_path).results.runs
    assert runs[["status", "backend", "workers"]].to_numpy().tolist() == [["complete", "torch", 1]]
    assert torch.equal(torch.get_rng_state(), state)


def test_runs_end_one_after_the_other(tmp_path):
    study = train(tmp_path, seed=[1, 2, 3], tasks="CB,RTE,COPA")
    stages = study.results.stages.merge(study.results.runs[["run_id", "seed"]])
    written = [
        (tmp_path / f"stages/{id_}/record.json").stat().st_mtime_ns for id_ in stages.stage_id
    ]
    assert stages.assign(written=written).sort_values("written").seed.is_monotonic_increasing


def test_an_error_in_a_plug_in_fails_its_run_and_no_other(tmp_path):
    (tmp_path / "bad.py").write_text(
        "from olora_ray import api\n"
        "@api.constraint('bad', looks_back=True)\n"
        "def bad(old, stage):\n"
        "    return lambda new: new.a.sum() * (1 / (stage.seed - 1))\n"
    )
    settings, plugins = SETTINGS | {"constraint": "bad"}, [tmp_path / "bad.py"]
    runs = train(tmp_path, seed=[1, 2], settings=settings, plugins=plugins).results.runs
    assert dict(zip(runs.seed, runs.status, strict=True)) == {1: "failed", 2: "complete"}
    assert "bad.py, line 4: ZeroDivisionError" in runs.error.dropna().item()


def test_evaluate_scores_as_the_run_did(tmp_path):
    study = train(tmp_path)
    scores = api.evaluate("best", tasks="RTE,COPA", results=tmp_path, local=True)
    own = study.results.scores.query("position == 2 and split == 'test' and eval_task == 'RTE'")
    assert scores.eval_task.tolist() == ["RTE", "COPA"]
    assert scores.loss[0] == own.loss.item()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"workers": 2}, "--workers is 2, but --local"),
        ({"groups": 3}, "--groups is 3, but --local"),
        ({"settings": {"backend": "deepspeed"}}, "--local always has backend=torch"),
        ({"settings": {"offload": True}}, "--local: offload=true needs backend=deepspeed"),
    ],
)
def test_what_needs_ray_or_deepspeed_is_refused(tmp_path, keywords, cause):
    with pytest.raises(api.InputError, match=cause):
        train(tmp_path, **keywords)
    assert not list(tmp_path.iterdir())
