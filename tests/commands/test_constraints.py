"""Constraints that keep statistics, through the commands."""

import pytest

from olora_ray import analysis

pytestmark = pytest.mark.slow

TRAIN = "train --tasks dbpedia,agnews,yahoo"


def statistics(store):
    return {path: path.stat().st_mtime_ns for path in store.path.glob("stages/*/statistics-*")}


def test_statistics_are_measured_when_asked_for_and_shared_by_the_runs_through_a_stage(store):
    store(TRAIN, "--set", "lambda1=0")
    assert statistics(store) == {}
    store(TRAIN, "--set", "constraint=kfac")
    before = statistics(store)
    assert len(before) == 3, "a later run may build on the last stage"
    store(TRAIN, "--set", "projection=nullspace", "--set", "lambda1=0")
    assert before.items() < statistics(store).items()
    assert len(statistics(store)) == 5, "all three runs share their first stage"

    rows = analysis.summary(analysis.load(store.path)).query("split == 'test'")
    assert dict(zip(rows.constraint, rows.caveat, strict=True)) == {
        "none": "",
        "kfac": "keeps statistics of old tasks",
        "nullspace": "keeps statistics of old tasks",
    }
    (kfac,) = store.table("runs").query("label == 'constraint=kfac'").lambda1
    assert set(kfac) == {100}


def test_damaged_statistics_are_measured_again(store):
    store("train --tasks dbpedia,agnews", "--set", "constraint=kfac")
    first = store.table("stages").query("position == 1").stage_id.item()
    (note,) = (path for path in statistics(store) if path.parent.name == first)
    (file,) = note.parent.glob(note.read_text().split('"value": "')[1][:32] + "*")
    content = file.read_bytes()
    file.write_bytes(content[:100])
    store("train --tasks CB,RTE", "--set", "constraint=kfac")  # The group now holds others.
    store("train --tasks dbpedia,yahoo", "--set", "constraint=kfac")
    assert file.read_bytes() == content


def test_a_forecast_is_added_to_a_stored_run_without_training_it_again(store):
    store(TRAIN)
    before = store.table("stages")
    assert before.forecast.isna().all()
    store(TRAIN, "--set", "forecast=true")
    after = store.table("stages").dropna(subset="forecast")
    assert after.checksum.tolist() == before.checksum.tolist()[1:]
    assert after.train_seconds.tolist() == before.train_seconds.tolist()[1:]
    assert (after.forecast > 0).all()


def test_published_is_always_o_lora_and_every_rival_names_its_constraint(store, no_report):
    output = store("tune --tasks dbpedia,agnews --trials 1 --confirm 1 --set constraint=nlora")
    runs = analysis.run_metrics(analysis.load(store.path))
    confirmed = runs[runs.split == "test"]
    assert dict(zip(confirmed.label, confirmed.constraint, strict=True)) == {
        "winner": "nlora",
        "best constant": "nlora",
        "best O-LoRA constant": "olora",
        "published": "olora",
        "unconstrained": "none",
    }
    assert set(runs[runs.label == "published"].constraint) == {"olora"}
    assert ["published", "olora"] in [line.split()[:2] for line in output.splitlines()]


def test_a_search_over_kinds_scores_its_constants_only_where_it_compares_them(store, no_report):
    command = "tune --tasks dbpedia,agnews,yahoo,CB --space constraints --trials 6 --confirm 0"
    output = store(command, "--set", "matrix=diagonal")
    runs = analysis.load(store.path).runs
    constants = runs[runs.label == "constant"]
    assert set(constants.form) == {"kfac", "nullspace", "olora"}
    assert "leaves out inflora, nlora, ella, clora" in output
    cells = store.table("scores").groupby("run_id").size()
    assert set(cells[constants.run_id[constants.whole]]) == {3 + 4}
    assert (runs.label == "candidate").any()
    stages = store.table("stages")
    trained = sorted(stages.stage_id[~stages.reused])
    assert trained == sorted(path.name for path in store.path.glob("stages/*"))
    assert "trained or scored: 0." in store(command, "--set", "matrix=diagonal")
