"""The modular and memory-based methods, and streams made from one task, through the commands."""

import re
import shlex

import pytest

from olora_ray import analysis
from olora_ray.methods import METHODS
from tests.commands.test_export import assert_predicts_the_stored_answers, call

pytestmark = pytest.mark.slow

TASKS = "--tasks dbpedia,yelp,RTE"


def test_one_plan_runs_each_method_beside_its_control_and_the_report_draws_them(store):
    store(
        f"ablate modular {TASKS} --seed 1",
        *("--set", "validation_rows=4", "--set", "test_rows=8", "--set", "train_rows=16"),
        quick=False,
    )
    results = analysis.load(store.path)
    assert set(results.runs.status) == {"complete"}
    assert set(results.runs.method) == {"olora", *list(METHODS)[12:]}

    held = analysis.additions(results).set_index("schedule")
    assert held.stored_rows["Remembering"] == 0
    assert held.stored_rows["replay by graph"] == 3 * 16
    assert held.added_parameters["I2I"] == held.added_parameters["adapter alone"]
    assert held.added_parameters["nearest demonstrations"] == 0
    assert held.added_parameters["Remembering, 2 adapters"] < held.added_parameters["Remembering"]

    inside = analysis.internals(results).query("split == 'test'")
    shares = inside[inside.part.notna() & (inside.measure != "skill weight")]
    totals = shares.groupby(["run_id", "eval_task", "measure", "layer"], dropna=False).value.sum()
    assert totals.to_numpy() == pytest.approx(1, abs=1e-5)
    routed = inside.query("schedule == 'Remembering, unnamed' and measure == 'routed to'")
    assert routed.query("eval_task == of_task").value.tolist() == [1, 1, 1]
    page = next(store.path.glob("studies/*/report.html")).read_text()
    for title in ("Fusion weights", "Expert load", "Skills", "Retrieval", "routing accuracy"):
        assert title in page


def test_a_mixture_is_searched_like_any_method(store, no_report):
    store(f"tune {TASKS} --method molora --trials 3 --confirm 1")
    runs = store.table("runs")
    assert runs.error.isna().all()
    assert {"winner", "published"} < set(runs.label)
    assert runs.learning_rate.map(tuple).nunique() > 1


def test_a_curriculum_is_chosen_confirmed_replayed_and_resumed(store):
    tune = f"tune {TASKS} --method voyager --trials 4 --confirm 1"
    output = store(tune)
    attempts = analysis.curriculum(analysis.load(store.path))
    runs = store.table("runs").set_index("label")
    kept = attempts[attempts.result.isin(["passed", "kept anyway"])]
    assert list(kept.task) == list(runs.tasks["curriculum"]) == list(runs.tasks["winner"])
    assert list(attempts.accuracy > attempts.needed) == list(attempts.result == "passed")
    assert (kept.novelty[1:] < 1).all()
    assert list(runs.tasks["given order"]) == ["dbpedia", "yelp", "RTE"]
    assert "random order" in output
    assert "The curriculum" in next(store.path.glob("studies/*/report.html")).read_text()
    assert "Stages to train: 0." in store(f"{tune} --dry-run")
    stages = set(store.table("stages").stage_id)
    store(*shlex.split(re.search("Replay it: olora-ray (.*)", output)[1]), quick=False)
    assert set(store.table("stages").stage_id) == stages


@pytest.mark.parametrize(
    "flags",
    [
        "remembering",
        # Two demonstrations with different labels would leave the demo model in an exact tie.
        "hipporag --set memory_use=demonstrations --set retrieval=nearest --set demonstrations=1",
    ],
)
def test_predict_gives_the_stored_answers_and_export_says_why_it_cannot(store, tmp_path, flags):
    store(f"train --tasks agnews,RTE --set test_rows=16 --method {flags}", quick=False)
    assert_predicts_the_stored_answers(store, tmp_path)
    assert "predict" in call(store, "export", "best", "--to", tmp_path / "out", status=2).err


def test_streams_made_from_one_task_run_under_their_short_names(store):
    store("train --tasks DBpedia:split2")
    store("train --tasks agnews:permuted3")
    runs = store.table("runs").set_index("task_order")
    assert list(runs.tasks["dbpedia:split2"]) == ["dbpedia:1of2", "dbpedia:2of2"]
    assert runs.positions["agnews:permuted3"] == 3
