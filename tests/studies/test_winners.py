"""A winner is never lost, and a name never stands for two studies."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from olora_ray import analysis, api
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.runs.presets import PRESETS

TASKS = "dbpedia,agnews,yahoo"
RELEASED = Path(__file__).parents[1] / "formats"


def test_searches_of_other_tasks_are_other_studies_and_clean_keeps_both_winners(lab):
    studies = [lab("tune", tasks=tasks) for tasks in ("MNLI,CB", "dbpedia,agnews")]
    assert studies[0].name != studies[1].name
    assert lab.clean() == 0
    for study in studies:
        assert list(lab.record(study)["winners"].values()) == [study.best.run_id]
        assert study.best.run_id in Path(study.best.schedule).read_text()
        assert lab.export(study.best.run_id).is_dir()


@pytest.mark.parametrize(
    ("command", "change", "difference"),
    [
        ("tune", {"tasks": "CB,MNLI"}, 'tasks was "CB,RTE", and is now "CB,MNLI"'),
        ("tune", {"settings": {"epochs": 2}}, "epochs was 1, and is now 2"),
        ("tune", {"strategy": "joint"}, 'strategy was "stagewise", and is now "joint"'),
        ("tune", {"space": "rank"}, "space was"),
        ("tune", {"rank_cost": 0.1}, "rank_cost was the default, and is now 0.1"),
        ("train", {}, 'command was "tune", and is now "train"'),
    ],
)
def test_a_name_is_refused_for_another_study(lab, command, change, difference):
    before = lab.record(study := lab("tune", tasks="CB,RTE", study="mine", trials=1))
    with pytest.raises(api.InputError, match=re.escape(difference)):
        lab(command, **{"tasks": "CB,RTE", "study": "mine"} | change)
    assert (lab.jobs, lab.record(study)) == (0, before)


def test_more_trials_seeds_and_hours_and_other_hardware_extend_it(lab):
    first = lab("tune", tasks="CB,RTE", study="mine", trials=1)
    more = {"trials": 2, "seed": [1, 2], "confirm": 1, "max_hours": 20}
    second = lab("tune", tasks="CB,RTE", study="mine", settings={"token_budget": 999}, **more)
    assert set(first.run_ids) < set(second.results.runs.run_id)


def test_a_plan_may_gain_and_lose_variants_but_a_label_keeps_its_meaning(lab):
    def ablate(**variants):
        return lab("ablate", {"variants": variants}, tasks="CB,RTE", seed=1, study="mine")

    ablate(narrow={"rank": 2})
    study = ablate(wide={"rank": 16})
    assert set(analysis.comparisons(study.results).label) == {"narrow", "wide"}
    assert len(study.results.runs) == 3
    with pytest.raises(api.InputError, match=r'variant narrow was {"rank": 2}, and is now .* 4}'):
        ablate(narrow={"rank": 4})


def test_a_stopped_extension_leaves_the_old_winner_standing(lab):
    first = lab("tune", tasks=TASKS, trials=1)
    for jobs in (0, 7):
        stopped = lab("tune", tasks=TASKS, trials=8, stop_after=jobs)
        record = lab.record(stopped)
        assert list(record["winners"].values()) == [first.best.run_id] == [stopped.best.run_id]
        assert record["ended_at"] is None
    assert lab.clean() == 2


def test_an_earlier_winner_contends_with_what_another_budget_finds(lab):
    good = lab("tune", tasks=TASKS, trials=6)
    alone = lab("tune", tasks=TASKS, trials=1, study="alone")
    assert alone.best.settings != good.best.settings
    again = lab("tune", tasks=TASKS, trials=1)
    assert (again.best, lab.jobs) == (good.best, 0)


def test_a_replaced_winner_is_marked_and_kept(lab):
    first, second = (lab("tune", tasks=TASKS, trials=trials, confirm=1) for trials in (1, 6))
    assert second.best.settings != first.best.settings
    assert lab.record(second)["replaced"] == [first.best.run_id]
    for runs in (pd.read_parquet(lab.results / "tables/runs"), lab.load().runs):
        by_label = runs.query("role == 'confirmation'").set_index("label").lambda1
        assert list(by_label["winner"]) == second.best.settings["lambda1"]
        assert list(by_label["replaced winner"]) == first.best.settings["lambda1"]
    assert lab.clean() == 0
    assert lab.export(first.best.run_id).is_dir()
    assert (lab.results / "studies" / first.name / f"winners/{first.best.run_id}.yaml").exists()


def test_a_damaged_record_of_the_winners_has_a_spare(lab):
    study = lab("tune", tasks="CB,RTE", trials=1)
    file = lab.results / "studies" / study.name / "study.json"
    file.write_text(file.read_text().replace(study.best.run_id, "0" * 20))
    assert lab.load().runs.query("won").run_id.tolist() == [study.best.run_id]


def test_a_presets_first_learning_rate_stays_first_in_a_transfer(lab, monkeypatch):
    llama = replace(PRESETS["demo"], first_learning_rate=0.02)
    monkeypatch.setitem(PRESETS, "demo", llama)
    runs = lab("tune", order=[1, 3], trials=1).results.runs
    assert runs.label.str.startswith("winner of order").sum() == 2
    assert {tuple(rates) for rates in runs.learning_rate} == {(0.02, 0.01, 0.01, 0.01)}


def test_an_order_with_one_more_task_is_told_how_to_keep_its_published_schedule(lab, caplog):
    lab("train", order=5, settings={"matrix": "diagonal"})
    assert "applies only" not in caplog.text
    tasks = [*ORDERS[5], "CB:permuted1"]
    lab("train", tasks=tasks, settings={"matrix": "diagonal"}, dry_run=True)
    assert "start as order 5 does" in caplog.text
    kept = {key: json.loads(text) for key, text in re.findall(r"--set '(\w+)=(.*?)'", caplog.text)}
    stages = lab("train", tasks=tasks, settings={"matrix": "diagonal"} | kept).results.stages
    assert stages.reused.tolist() == [True] * 15 + [False]


def test_a_variant_that_diverges_stands_in_the_table_with_its_step(lab):
    plan = {"seeds": [1, 2], "vary": {"learning_rate": [1e30]}}
    summary = lab("ablate", plan, tasks="CB", settings={"batch_size": 4}).summary
    (row,) = [line for line in summary.splitlines() if line.startswith("learning_rate=1e+30")]
    assert re.search(r"seed 1: diverged on CB at step \d: .*seed 2: diverged", row)


def test_a_released_store_with_a_colliding_name_opens_whole_and_both_studies_resume(lab):
    """Its release searched MNLI,CB and then dbpedia,agnews, and gave them one name."""
    shutil.unpack_archive(RELEASED / "1-collision.zip", lab.results)
    (name,) = [path.name for path in lab.results.glob("studies/*")]
    stored = len(pd.read_parquet(lab.results / "tables/runs"))
    results = lab.load()
    assert (len(results.runs), results.damaged) == (stored, [])
    assert set(analysis.summary(results).task_order) == {"MNLI,CB", "dbpedia,agnews"}
    stored_stages = set(results.stages.stage_id)
    assert lab.clean() == 0
    same = {"model": "demo-narrow", "confirm": 1, "settings": {"rank": 2}}
    for tasks, keeps_its_name in {"MNLI,CB": False, "dbpedia,agnews": True}.items():
        study = lab("tune", tasks=tasks, **same)
        assert (study.name == name) == keeps_its_name
        constants = study.results.runs.query("label == 'constant' and trial <= 3")
        assert constants.task_order.tolist().count(tasks) == 2
        assert set(study.results.stages.merge(constants[["run_id"]]).stage_id) <= stored_stages
        assert lab.export(study.best.run_id).is_dir()
    assert set(results.runs.run_id) <= set(lab.load().runs.run_id)
