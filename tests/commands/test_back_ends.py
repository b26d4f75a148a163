"""Ray and `--local` give the same study, and one group ends its runs one after the other."""

import pandas as pd
import pytest

from olora_ray import api

DIFFERING = {
    "runs": ["ended_at", "backend"],
    "stages": ["train_seconds", "eval_seconds", "backend"],
    "scores": [],
    "steps": [],
    "answers": [],
}


@pytest.mark.parametrize(
    "command",
    [
        "train --tasks CB,RTE,COPA --set constraint=kfac --set dropout=0.1",
        "train --tasks CB,RTE,COPA --set optimizer=[adafactor,sgd,adamw] --set lr_schedule=cosine "
        "--set warmup=0.3 --set weight_decay=0.1 --set max_steps=3 --set target_modules=all-linear",
        "tune --tasks CB,RTE --trials 4 --confirm 1",
    ],
)
def test_both_back_ends_store_the_same_tables(store, no_report, tmp_path, command):
    def tables(*flags):
        store.path = tmp_path / f"results{len(flags)}"
        store(f"{command} --preset demo", *flags)
        return {name: store.table(name).drop(columns=own) for name, own in DIFFERING.items()}

    on_ray, local = tables(), tables("--local")
    for name, table in on_ray.items():
        pd.testing.assert_frame_equal(local[name], table, check_exact=True, obj=name)


def test_one_group_ends_each_run_before_it_begins_the_next(store):
    store("train --preset demo --tasks CB,RTE,COPA --seed 1 2 3")
    stages = store.table("stages").merge(store.table("runs")[["run_id", "seed"]])
    records = (store.path / f"stages/{stage}/record.json" for stage in stages.stage_id)
    stages["written"] = [record.stat().st_mtime_ns for record in records]
    assert stages.sort_values("written").seed.tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]


@pytest.mark.slow
def test_a_stream_goes_on_through_deepspeed_and_tune_from_an_export(store, no_report, tmp_path):
    start = "train --preset demo --set constraint=kfac --set protect=[WiC] --tasks CB,RTE"
    store(f"{start},COPA")
    unbroken = store.table("stages").query("task == 'COPA'")
    store(start)
    api.export("best", results=store.path, to=tmp_path / "export", statistics=True)
    store.path = tmp_path / "fresh"
    store("train --tasks COPA", "--after", tmp_path / "export")
    assert store.table("stages").checksum.item() == unbroken.checksum.item()
    store("tune --tasks COPA --trials 3 --confirm 1", "--after", tmp_path / "export")
    assert set(store.table("runs").status) == {"complete"}
    assert set(store.table("scores").eval_task) == {"CB", "RTE", "COPA"}
