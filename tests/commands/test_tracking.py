"""`--track`, against each tracker's own files and readers."""

import json
import threading

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

TRAIN = "train --tasks dbpedia,agnews --set rank=3 --study tracked"


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.delenv("WANDB_DIR", raising=False)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / kind))


def expected(store):
    """Cross-entropy by step, and the first task's test accuracy at the end of each stage."""
    steps = store.table("stages").merge(store.table("steps")).sort_values(["position", "step"])
    scores = store.table("scores").query("split == 'test' and eval_task == 'dbpedia'")
    losses = dict(enumerate(steps.cross_entropy, start=1))
    accuracy = dict(zip((2, 4), scores.accuracy, strict=True))
    return pytest.approx(losses, rel=1e-5), pytest.approx(accuracy, rel=1e-5)


def by_step(points):
    points = list(points)
    assert len(points) == len(dict(points)), "a step was sent twice"
    return dict(points)


def test_tensorboard(store):
    for _ in range(2):
        store(TRAIN, "--track", "tensorboard")
    (folder,) = store.path.glob("studies/tracked/tensorboard/*")
    events = EventAccumulator(str(folder)).Reload()
    names = "train/cross_entropy", "test/dbpedia"
    found = tuple(by_step((e.step, e.value) for e in events.Scalars(name)) for name in names)
    assert found == expected(store)
    (text,) = events.Tensors("settings/text_summary")
    assert b"rank: [3, 3]" in text.tensor_proto.string_val[0]


def test_mlflow_gets_a_stored_run_too(store):
    from mlflow import MlflowClient

    store(TRAIN)
    for _ in range(2):
        assert "warning" not in store(TRAIN, "--track", "mlflow")
    client = MlflowClient(f"sqlite:///{store.path}/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("tracked").experiment_id])
    histories = (
        client.get_metric_history(run.info.run_id, name)
        for name in ("train/cross_entropy", "test/dbpedia")
    )
    assert tuple(by_step((m.step, m.value) for m in own) for own in histories) == expected(store)
    assert (run.info.status, run.data.params["rank"]) == ("FINISHED", "[3, 3]")


def test_wandb(store):
    import wandb
    from wandb.proto.wandb_internal_pb2 import Record

    assert "warning" not in store(TRAIN, "--track", "wandb")
    wandb.teardown()
    (file,) = store.path.glob("studies/tracked/wandb/offline-run-*/*.wandb")
    content, place, records = file.read_bytes(), 7, []
    assert len(content) < 2**15, "only one block of LevelDB's log format is read here"
    while place < len(content):
        size = int.from_bytes(content[place + 4 : place + 6], "little")
        records.append(Record.FromString(content[place + 7 : place + 7 + size]))
        place += 7 + size
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in r.history.item}
        for r in records
    ]
    names = "train/cross_entropy", "test/dbpedia"
    found = tuple(by_step((row["_step"], row[n]) for row in rows if n in row) for n in names)
    assert found == expected(store)
    run = next(record.run for record in records if record.HasField("run"))
    assert {item.key: item.value_json for item in run.config.update}["rank"] in ("[3, 3]", "[3,3]")
    assert run.run_group == "tracked"


def test_a_stage_is_sent_while_its_search_still_runs(store, no_report, monkeypatch):
    from benchmarks.local_cluster import until
    from olora_ray.execution.runner import Runner

    def record(*arguments, original=Runner.record, **options):
        until(lambda: any(store.path.glob("studies/*/tensorboard/*/events*")), "an event", 30)
        original(*arguments, **options)

    monkeypatch.setattr(Runner, "record", record)
    store("tune --tasks CB,RTE --trials 1 --confirm 1 --track tensorboard")
    tracked = {path.name[-20:] for path in store.path.glob("studies/*/tensorboard/*")}
    assert tracked == set(store.table("runs").run_id)


def test_a_tracker_that_fails_or_hangs_costs_the_study_nothing(store, monkeypatch):
    freed = threading.Event()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    monkeypatch.setattr("olora_ray.execution.tracking.feed.PATIENCE_SECONDS", 2)
    monkeypatch.setattr("tensorboardX.SummaryWriter.add_text", lambda *_: freed.wait())
    import mlflow  # noqa: F401 (Importing it may outlast this patience.)

    output = store(TRAIN, "--track", "mlflow", "--track", "tensorboard")
    assert store.table("runs").status.tolist() == ["complete"]
    assert output.count("--track mlflow has stopped") == 1
    assert "--track tensorboard has stopped: it did not answer" in output
    freed.set()
