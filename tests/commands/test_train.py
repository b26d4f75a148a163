import shutil

import duckdb
import pytest
from pandas.testing import assert_frame_equal

from olora_ray.store.tables import SCHEMAS

TRAIN = "train --tasks dbpedia,agnews,YAHOO"
CONTRACT = {
    "runs": "run_id study role method task_order seed model data_source status error",
    "stages": "run_id position task stage_id parent_id lambda1 lambda2 rank reused train_seconds "
    "eval_seconds overlap update_norm",
    "scores": "run_id position eval_task split eval_id accuracy loss examples",
    "steps": "stage_id step cross_entropy orthogonality size grad_norm",
    "answers": "stage_id eval_id eval_task split example_id correct loss",
}


def checksums(store):
    return store.table("stages").sort_values("position").checksum.tolist()


def test_a_run_leaves_tables_that_pandas_and_duckdb_read(store):
    output = store(TRAIN, "--set", "rank=[2,8,4]")
    assert output.startswith("Preset demo (the cluster has no GPU)")
    for name, columns in CONTRACT.items():
        rows = store.table(name)
        assert set(columns.split()) <= set(rows.columns) == set(SCHEMAS[name].names)
        assert len(duckdb.read_parquet(f"{store.path}/tables/{name}/*.parquet")) == len(rows) > 0
    (run,) = store.table("runs").itertuples()
    assert (run.role, run.status, run.data_source) == ("train", "complete", "generated")
    stages = store.table("stages")
    assert stages["rank"].tolist() == [2, 8, 4]
    assert stages.parent_id.tolist()[1:] == stages.stage_id.tolist()[:-1]
    cell = ["stage_id", "eval_id"]
    counted = 100 * store.table("answers").groupby(cell).correct.mean()
    scores = store.table("scores").set_index(cell).accuracy
    assert len(scores) == 2 * (1 + 2 + 3)
    assert counted.to_dict() == pytest.approx(scores.to_dict())


def test_demo_tasks_are_learned_and_without_the_constraint_forgotten(store):
    for lambda1 in (0, 5):
        store(TRAIN, "--set", f"lambda1={lambda1}", quick=False)
    scores = store.table("scores").merge(store.table("runs")).query("split == 'test'")
    first = scores.query("eval_task == 'dbpedia'").set_index(["label", "position"]).accuracy
    assert first["lambda1=0", 1] > 80
    assert first["lambda1=0", 3] < first["lambda1=0", 1] - 10
    assert first["lambda1=5", 3] > first["lambda1=0", 3] + 5


def test_the_same_command_again_writes_nothing(store):
    store(TRAIN)
    before = store.written()
    assert "trained or scored: 0. Found in the store: 3." in store(TRAIN)
    assert store.written() == before


def test_with_dropout_a_run_resumed_from_the_store_equals_an_unbroken_one(store):
    dropout = "--set", "dropout=0.2"
    store(TRAIN, *dropout)
    unbroken, scores = checksums(store), store.table("scores")
    shutil.rmtree(store.path)
    store("train --tasks dbpedia,agnews", *dropout)
    store("train --tasks CB", *dropout)  # The group now holds nothing of the first.
    for table in ("runs", "stages", "scores"):
        shutil.rmtree(store.path / "tables" / table)
    store(TRAIN, *dropout)
    assert store.table("stages").reused.tolist() == [True, True, False]
    assert checksums(store) == unbroken
    assert_frame_equal(store.table("scores"), scores)


def test_runs_that_start_together_train_their_shared_stages_once(store, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text("position: 3\nseeds: 1\nvary: {rank: [1, 2, 4]}")
    store(f"ablate {plan} --tasks CB,RTE,MNLI")
    stages = store.table("stages")
    assert stages[~stages.reused].position.value_counts().to_dict() == {1: 1, 2: 1, 3: 4}
    assert len(list(store.path.glob("stages/*/*.safetensors"))) == 6
    assert stages.groupby("stage_id").train_seconds.nunique().max() == 1


def test_a_diverged_run_is_recorded_with_its_cause_and_fails_the_command(store):
    output = store(TRAIN, "--set", "learning_rate=[0.01,1e30,0.01]", status=1)
    (run,) = store.table("runs").itertuples()
    assert (run.status, run.positions) == ("failed", 1)
    assert "diverged on agnews" in run.error
    assert "every run failed" in output


def test_forward_transfer_and_drift_are_recorded_on_request(store):
    store("train --tasks CB,RTE --set matrix=transfer --set drift=true --set scoring=generate")
    scores, drift = store.table("scores"), store.table("drift")
    assert scores.groupby("position").eval_task.nunique().to_dict() == {0: 2, 1: 2, 2: 2}
    assert scores.invalid.between(0, 100).all()
    assert set(drift.eval_task) == {"CB"}
    assert set(drift.stage_id) == set(store.table("stages").query("position == 2").stage_id)
    assert drift.drift.max() > 0


def test_a_dry_run_writes_nothing_and_knows_what_is_stored(store):
    output = store(TRAIN, "--dry-run")
    assert "Stages to train: 3. Already stored: 0." in output
    assert "Hours: unknown" in output
    assert not store.path.exists()
    store("train --tasks dbpedia,agnews")
    output = store(TRAIN, "--dry-run")
    assert "Stages to train: 1. Already stored: 2." in output
    assert "at the pace of" in output
    assert "about 0.00" not in output
