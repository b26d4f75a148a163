"""`--after` goes on from a run or an export, as if the stream had never been cut."""

import math
import shlex
import shutil

import pytest

from olora_ray import analysis, api
from olora_ray.__main__ import main
from olora_ray.methods import METHODS
from tests.studies.months import KFAC, LIKE, assert_same_updates, losses_of, refusal, stages_of

CONSTRAINTS = {
    "kfac": KFAC,
    "olora": {"lambda1": 0.5, "lambda2": 0.1, "rank": 2},
    "nullspace": KFAC | {"constraint": "olora", "projection": "nullspace"},
    **{name: {"method": name, "rank": 2} for name in ("seqlora", "inclora")},
    **{name: {"method": name, "trainable": "lora", "rank": 2} for name in ("seqft", "lwf")},
}
SMALL = {"experts": 2, "prompt_length": 2, "fisher_rows": 4, "fusion_epochs": 1}
SMALL |= {"memory_rows": 4}


@pytest.mark.parametrize("settings", CONSTRAINTS.values(), ids=CONSTRAINTS)
def test_a_stream_cut_in_two_ends_with_the_weights_of_the_unbroken_one(months, settings):
    whole, first = months.whole(settings, seed=3), months.first(settings, seed=3)
    months.delete_old_rows()
    later = months.later("best")
    assert list(stages_of(later).stage_id) == list(stages_of(whole).stage_id[2:])
    assert list(stages_of(later).checksum) == list(stages_of(whole).checksum[2:])

    export = months.export(first, statistics="statistics_rows" in settings).folder
    shutil.rmtree(months.lab.results)
    from_export = months.later(export, results=months.fresh)
    assert_same_updates(months.updates(from_export), months.updates(whole))
    for ours, theirs in zip(losses_of(from_export, "cd"), losses_of(whole, "cd"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name != "mtl"])
def test_every_method_that_learns_in_turn_goes_on_from_the_store(months, method):
    settings = {name: value for name, value in SMALL.items() if name in METHODS[method].uses}
    settings |= {"method": method, "train_rows": 8, "validation_rows": 2, "test_rows": 2}
    whole = months.whole(settings, tasks="a,b,c")
    months.first(settings)
    months.delete_old_rows()
    rows = {name: value for name, value in settings.items() if name.endswith("n_rows")}
    later = months.later("best", rows | {"test_rows": 2}, tasks="c")
    assert stages_of(later).checksum.item() == stages_of(whole).checksum.iloc[-1]
    ours, theirs = (s.results.matrices[s.run_ids[0], "validation"][-1, -1] for s in (later, whole))
    assert ours == theirs


def test_a_stream_goes_on_again_and_again_through_stores_and_exports(months):
    whole, study = months.whole(KFAC), months.first(KFAC, tasks="a")
    for task in "bcd":
        after = months.export(study, statistics=True).folder if task == "c" else study.run_ids[0]
        months.lab.write_task(task, LIKE[task], folder=months.home / task)
        study = months.later(after, tasks=task, data=months.home / task)
        shutil.rmtree(months.home / task)
    assert list(study.results.runs.earlier_tasks.item()) == ["a", "b", "c"]
    assert_same_updates(months.updates(study), months.updates(whole))


def test_old_tasks_are_scored_as_in_the_unbroken_stream_while_their_rows_are_there(months):
    whole = months.whole(KFAC)
    months.first(KFAC)
    later = months.later("best")
    ours, theirs = (study.results.metrics.set_index("split") for study in (later, whole))
    assert list(ours.average_accuracy) == pytest.approx(list(theirs.average_accuracy))
    table = analysis.earlier_tasks(later.results).query("split == 'validation'")
    matrix = whole.results.matrices[whole.run_ids[0], "validation"]
    assert list(table.eval_task) == ["a", "b"]
    assert (list(table.before), list(table.after)) == (list(matrix[2, :2]), list(matrix[4, :2]))


@pytest.mark.parametrize("change", ["deleted", "edited"])
def test_a_task_without_its_own_rows_is_not_measured_and_leaves_no_average(months, change):
    months.first(KFAC)
    if change == "deleted":
        shutil.rmtree(months.old / "a")
        (months.old / "a.yaml").unlink()
    else:  # What is held out now may have been learned.
        months.lab.write_task("a", "yelp", version=5, folder=months.old)
    later = months.later("best")
    metrics = later.results.metrics
    assert metrics[["average_accuracy", "forgetting"]].isna().all(axis=None)
    assert metrics.learning_accuracy.notna().all()
    table = analysis.earlier_tasks(later.results).query("split == 'validation'")
    gone, kept = table.itertuples()
    assert math.isnan(gone.after) and gone.forecast_change < 0
    assert not math.isnan(kept.after)
    assert "not measured" in later.summary


def test_the_same_command_resumes_and_does_not_go_on_from_itself(months):
    months.first(KFAC)
    months.delete_old_rows()
    months.later("best", stop_after=2)
    ended = months.later("best")
    again = months.later("best")
    assert months.lab.jobs == 0
    assert (again.name, again.run_ids) == (ended.name, ended.run_ids)


def test_new_settings_hold_for_the_new_tasks_and_the_rest_are_handed_down(months):
    months.first(KFAC | {"lambda1": [1, 30], "learning_rate": 0.02})
    stages = stages_of(months.later("best", {"rank": [3, 4]}))
    assert (list(stages["rank"]), list(stages.lambda1)) == ([3, 4], [30, 30])
    assert set(stages.learning_rate) == {0.02}


@pytest.mark.parametrize("command", ["clean", "remove"])
def test_what_a_run_goes_on_from_outlives_cleaning_and_its_own_study(months, ask, command):
    first = months.first(KFAC)
    months.delete_old_rows()
    later = months.later("best", tasks="c")
    before = months.updates(later)
    ask(command, *([first.name, "--yes"] if command == "remove" else []))
    assert_same_updates(months.updates(later), before)
    last = months.later(later.run_ids[0], tasks="d")
    assert stages_of(last).checksum.item() == stages_of(months.whole(KFAC)).checksum.iloc[-1]


@pytest.mark.parametrize("source", ["store", "export"])
def test_a_later_run_answers_and_is_scored_on_old_tasks_too(months, source):
    whole, first = months.whole(KFAC), months.first(KFAC)
    after = months.export(first, statistics=True).folder if source == "export" else "best"
    months.delete_old_rows()
    later = months.later(after)
    answers, scores, rows = [], [], months.lab.data / "a/test.csv"
    for study in (later, whole):
        run = {"run": study.run_ids[0], "results": study.location}
        answers.append(list(api.predict(**run, file=rows, task="a").rows.prediction))
        scored = api.evaluate(**run, data=months.lab.data, tasks="a,d")
        scores.append(list(scored.accuracy))
    assert answers[0] == answers[1]
    assert scores[0] == scores[1] != []


def test_the_command_that_show_prints_trains_the_same_stages(months, ask, capsys):
    months.first(KFAC | {"lambda1": 7, "train_rows": 12})
    months.delete_old_rows()
    later = months.later("best", {"lambda1": 100, "train_rows": 16})
    command = shlex.split(ask("show", later.run_ids[0], "--json")["replay"])
    assert main([*command[1:], "--dry-run"]) == 0
    assert "Stages to train: 0." in capsys.readouterr().out


def test_a_plan_compares_its_variants_on_the_new_tasks(months):
    months.first(KFAC)
    months.delete_old_rows()
    (plan := months.home / "plan.yaml").write_text("seeds: [1]\nvariants: {free: {lambda1: 0}}")
    study = months.later("best", command="ablate", plan=[plan])
    table = analysis.earlier_tasks(study.results).query("split == 'test' and eval_task == 'a'")
    constrained, free = table.forecast_change
    assert free < constrained < 0


@pytest.mark.parametrize("has_rows", [True, False])
def test_a_search_weighs_the_old_tasks_by_their_rows_or_else_by_the_forecast(months, has_rows):
    months.first(KFAC)
    if not has_rows:
        months.delete_old_rows()
    study = months.later("best", command="tune", trials=3, confirm=1)
    results = study.results
    assert results.runs.won.sum() == 1 and (results.runs.status != "failed").all()
    assert set(results.scores.eval_task) == set("abcd" if has_rows else "cd")
    forecasts = results.details("forecasts", results.runs)
    assert set(forecasts.eval_task) == (set() if has_rows else {"a", "b"})
    assert main(["analyze", str(months.lab.results), "--study", study.name]) == 0


def test_a_search_that_could_not_see_what_it_forgets_is_refused(months):
    months.first({"rank": 2})
    months.delete_old_rows()
    assert "a, b" in refusal(months.later, "best", command="tune")
