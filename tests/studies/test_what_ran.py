"""The tables say what trained each stage, and a label says what was changed."""

import os
import shutil
from importlib import metadata

import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.execution import hardware
from olora_ray.runs.schedules import published
from olora_ray.store import tables
from olora_ray.store.files import Files
from tests.plugins.files import EXAMPLES

PROJECTED = {"plugins": EXAMPLES / "projected.py", "method": "projected"}


@pytest.mark.skipif(not hasattr(torch.cpu, "get_capabilities"), reason="this torch cannot tell")
def test_a_stored_stage_keeps_the_settings_and_the_processor_that_trained_it(lab, monkeypatch):
    lab("train", tasks="CB", settings={"token_budget": 300, "forward": "stock"})
    here = hardware.processor_name(torch.device("cpu"))
    monkeypatch.setattr(hardware, "processor_name", lambda _: "another CPU")
    again = lab("train", tasks="CB", study="again", settings={"token_budget": 900}).results
    assert again.runs[["token_budget", "forward"]].to_numpy().tolist() == [[300, "stock"]]

    longer = lab("train", tasks="CB,RTE", settings={"token_budget": 900}).results
    columns = ["processor", "token_budget", "forward", "precision", "backend", "torch_version"]
    alike = ["fp32", "torch", metadata.version("torch")]
    assert here and longer.stages[columns].to_numpy().tolist() == [
        [here, 300, "stock", *alike],
        ["another CPU", 900, "auto", *alike],
    ]
    (run,) = longer.runs.itertuples()
    assert pd.isna([run.token_budget, run.forward]).all()
    assert (run.device, run.backend, run.workers) == ("cpu", "torch", 1)


def test_a_stage_records_that_its_optimizer_turned_zero_off(lab):
    study = lab("train", tasks="CB,RTE", settings={"optimizer": ["adamw", "adafactor"]})
    assert study.results.stages.zero_stage.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("settings", "label"),
    [
        ({"token_budget": 500, "matrix": "diagonal", "learning_rate": 0.01}, "published"),
        ({"learning_rate": 0.02}, "learning_rate=0.02"),
        ({"epochs": 2, "lambda1": 5}, "lambda1=5, epochs=2"),
        ({"optimizer": "sgd", "name_dataset": False}, "optimizer=sgd, name_dataset=False"),
        ({"target_modules": "v"}, "target_modules=v"),
    ],
    ids=str,
)
def test_only_the_unchanged_recipe_is_labelled_published(lab, settings, label):
    assert lab("train", tasks="CB", settings=settings).results.runs.label.tolist() == [label]


def test_a_file_called_published_is_not(lab, tmp_path):
    (file := tmp_path / "published.yaml").write_text("lambda1: 3\n")
    assert lab("train", tasks="CB", schedule=file).results.runs.label.item() == "published.yaml"


def test_the_command_of_a_run_that_was_labelled_published_corrects_its_label(lab):
    (run,) = lab("train", tasks="CB", settings={"epochs": 2}).run_ids
    rows, notes = tables.read_part(files := Files(lab.results), "runs", run)
    rows = rows.set_column(rows.column_names.index("label"), "label", [["published"]])
    tables.write_part(files, "runs", run, rows, notes)
    runs = lab("train", tasks="CB", settings={"epochs": 2}).results.runs
    assert runs[["run_id", "label"]].to_numpy().tolist() == [[run, "epochs=2"]]


def test_one_value_in_several_spellings_is_one_variant(lab):
    plan = {"vary": {"lambda1": [1, 1.0, [1, 1], 5]}, "variants": {"five": {"lambda1": 5.0}}}
    labels = lab("ablate", plan, tasks="CB,RTE", seed=1).results.runs.label
    assert labels.tolist() == ["base", "lambda1=1", "lambda1=5"]
    assert len(lab("ablate", plan, tasks="CB,RTE", seed=1, only="five").run_ids) == 1


def test_a_methods_own_scalars_reach_the_table_and_the_trackers(lab):
    study = lab("train", tasks="CB,RTE", track="tensorboard", **PROJECTED)
    steps = study.results.stages.merge(study.results.details("steps", study.results.stages))
    assert (steps.removed_norm > 0).tolist() == (steps.position == 2).tolist()
    events = next(lab.results.rglob("events.out.*")).parent
    logged = EventAccumulator(str(events)).Reload().Scalars("train/removed_norm")
    assert [point.value for point in logged] == pytest.approx(steps.removed_norm.tolist())


def test_a_subclass_of_olora_has_its_schedule_and_its_space(lab, caplog):
    caplog.set_level("INFO", "olora_ray")
    searched = []
    for method in ({}, PROJECTED):
        caplog.clear()
        lab("tune", order=5, dry_run=True, **method)
        searched += [
            line.partition("Fixed")[0] for line in caplog.messages if line.startswith("Searched")
        ]
    assert len(searched) == 2 and searched[0] == searched[1]
    few = {"matrix": "diagonal", "train_rows": 2, "validation_rows": 0, "test_rows": 1}
    (run,) = lab("train", order=5, settings=few, **PROJECTED).results.runs.itertuples()
    schedule = published(Order.of(ORDERS[5]))
    assert list(run.lambda1) == [schedule["lambda1"]] * 15
    assert list(run.lambda2) == schedule["lambda2"]


@pytest.mark.parametrize("stop", ["stopped", "interrupted", "before stages were claimed"])
def test_remove_keeps_the_stages_that_an_unfinished_study_builds_on(lab, ask, stop):
    lab("train", tasks="CB,RTE", study="gone")
    unfinished = {"tasks": "CB,COPA,MNLI", "study": "unfinished"}
    if stop == "interrupted":
        lab.stop_with = KeyboardInterrupt
        with pytest.raises(KeyboardInterrupt):
            lab("train", **unfinished, stop_after=1)
    else:
        lab("train", **unfinished, stop_after=1)
    if stop == "before stages were claimed":
        (lab.results / "studies/unfinished/stages.json").unlink()
    removed = ask("remove", "gone", "--yes", "--json")
    assert removed["shared_stages"] == (2 if stop == "before stages were claimed" else 1)
    (run,) = lab("train", **unfinished).run_ids
    assert lab.jobs == 1 and lab.export(run).is_dir()


def test_remove_takes_the_stages_of_the_studys_own_unfinished_runs(lab, ask):
    lab("train", tasks="CB,COPA,MNLI", study="gone", stop_after=2)
    assert ask("remove", "gone", "--yes", "--json")["stages"] == 2
    assert not list(lab.results.glob("stages/*"))


@pytest.mark.parametrize("name", ["{} (conflicted copy)", "Copy of {}", "a", "{}.sync-conflict-1"])
def test_a_copy_of_a_tables_file_is_left_out_and_named(lab, ask, name):
    search = {"tasks": "CB,RTE", "trials": 1, "study": "s"}
    study = lab("tune", **search)
    before, copies = lab.load(), []
    for table in ("runs", "stages", "scores"):
        file = lab.results / f"tables/{table}/{study.best.run_id}.parquet"
        copies.append(shutil.copy(file, file.with_stem(name.format(file.stem))))
    after = lab.load()
    assert after.damaged == [str(copy.relative_to(lab.results)) for copy in copies]
    for table in ("runs", "stages", "scores"):
        pd.testing.assert_frame_equal(getattr(after, table), getattr(before, table))
    assert str(copies[0]) in ask("list") and str(copies[0]) in ask("analyze")
    assert lab("tune", **search).best == study.best
    assert lab.clean() == 0
    ask("remove", "s", "--yes")
    assert lab.load().runs.empty


def test_a_file_that_is_cut_short_is_named(lab, ask, tmp_path):
    (run,) = lab("train", tasks="CB").run_ids
    file = lab.results / f"tables/runs/{run}.parquet"
    file.write_bytes(file.read_bytes()[:500])
    assert ask("list", "--json")["damaged"] == [f"tables/runs/{run}.parquet"]
    assert str(file) in ask("list")
    assert str(file) in ask("export", "best", "--to", str(tmp_path / "adapter"), status=2)


def test_every_file_of_an_export_follows_the_umask(lab):
    (run,) = lab("train", tasks="CB").run_ids
    before = os.umask(0o022)
    try:
        modes = {file.stat().st_mode & 0o777 for file in lab.export(run).iterdir()}
    finally:
        os.umask(before)
    assert modes == {0o644}
