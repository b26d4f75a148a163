"""What a search's winner is, and what the command says of it, with a real worker."""

import logging

import pytest

from olora_ray import api

TWO = {"tasks": "MNLI,CB", "trials": 4}
CONSTANT = {"shape": "constant"}
ENOUGH_ROWS = {"train_rows": 112, "validation_rows": 40}


def test_the_winner_lies_in_the_space_though_the_published_schedule_scores_higher(lab):
    space = {
        "rank": {"choice": [1, 2]} | CONSTANT,
        "learning_rate": {"log": [1e-6, 1e-5]} | CONSTANT,
    }
    study = lab("tune", **TWO, space=space, settings=ENOUGH_ROWS)
    scores = study.results.metrics.set_index("label").average_accuracy
    assert scores["published"] > study.best.accuracy + 10
    assert set(study.best.settings["rank"]) <= {1, 2}
    assert "lies outside the space" in " ".join(study.summary.split())
    assert "One value for all tasks is the answer." in study.summary


def test_a_space_whose_every_trial_diverges_has_no_winner_though_the_published_one_trains(lab):
    with pytest.raises(api.StudyError, match="diverged"):
        space = {"learning_rate": {"log": [1e30, 1e31]} | CONSTANT}
        lab("tune", **TWO, space=space, settings={"batch_size": 4})


@pytest.mark.parametrize(
    ("space", "settings", "cause"),
    [
        ({"energy": {"linear": [0.5, 0.9]}}, {}, "energy needs a projection"),
        ({"subspace_rank": {"choice": [2, 4]}}, {}, "subspace_rank needs constraint=clora"),
        ({"penalty": {"choice": ["l1", "squared"]}}, {"lambda1": 0}, "penalty needs lambda1 above"),
        ({"overrides": {1: {"lambda1": {"log": [1, 9]}}}}, {}, "lambda1 has no effect on task 1"),
    ],
)
def test_a_range_that_cannot_act_is_refused_beside_one_that_can(lab, space, settings, cause):
    with pytest.raises(api.InputError, match=cause):
        lab("tune", **TWO, space=space | {"rank": {"choice": [2, 4]}}, settings=settings)
    assert not lab.results.exists() or not list(lab.results.glob("studies/*"))


def test_a_range_may_need_another_range_or_one_kind_to_act(lab):
    energy = {"energy": {"linear": [0.5, 0.9]}}
    kinds = {"plain": {"lambda1": {"log": [1, 9]}}, "projected": {"projection": "nullspace"}}
    for space in ({"projection": {"choice": ["none", "nullspace"]}}, {"kinds": kinds}):
        assert lab("tune", **TWO, space=space | energy, dry_run=True).name
    assert lab("tune", tasks="MNLI", space="default", dry_run=True).name  # λ1 has no old task.


def test_the_dry_run_names_what_is_searched_and_fixed_and_the_kinds_that_race(lab, caplog):
    caplog.set_level(logging.INFO)
    lab("tune", **TWO, space={"rank": {"choice": [2, 4]}, "epochs": 3}, dry_run=True)
    assert "Searched: rank 2 or 4, for each task. Fixed: epochs 3;" in caplog.text
    lab("tune", tasks="MNLI,CB", trials=6, space="constraints", dry_run=True)
    assert "3 of 7 kinds: kfac, nullspace, olora." in caplog.text


def test_a_constant_that_confirmation_adds_can_win(lab):
    study = lab("tune", tasks="dbpedia,agnews,yahoo", trials=1, confirm=1, settings=ENOUGH_ROWS)
    scores = study.results.metrics.query("split == 'validation'")
    assert "constant sweep" in set(scores.label)
    assert study.best.accuracy == scores.average_accuracy.max()
    tested = study.results.metrics.query("split == 'test'").set_index("label").average_accuracy
    assert tested["winner"] == tested["best constant"]


def test_tasks_that_need_other_values_get_them_through_a_contest(lab):
    """QQP is learned with plain gradient descent, and needs a rate that wrecks the others."""
    settings = ENOUGH_ROWS | {"optimizer": ["sgd", "adamw", "sgd", "adamw"]}
    search = {"tasks": "MNLI,dbpedia,QQP,agnews", "trials": 8, "settings": settings}
    search["space"] = {"learning_rate": {"choice": [0.001, 0.2]}}
    study = lab("tune", **search)
    runs = study.results.runs
    assert set(runs.label[runs.seed == 501]) == {"challenger", "defending constant"}
    assert runs.label[runs.won].tolist() == ["path"]
    assert study.best.settings["learning_rate"][1:] == [0.001, 0.2, 0.001]
    assert "beat the best constant" in study.summary
    assert (lab("tune", **search).best, lab.jobs) == (study.best, 0)
    assert lab.export("best").is_dir()


def test_orders_of_the_same_tasks_try_their_constants_once(lab):
    study = lab("tune", order=[1, 2, 3], trials=2)
    constants = study.results.runs.query("label in ['constant', 'published']")
    counts = constants.groupby("task_order").size()
    assert counts["1"] >= 3 and max(counts["2"], counts["3"]) <= 3 < counts["1"] + 1
    assert study.results.stages.stage_id.nunique() <= 3 * 4 * (2 + 1) + 6 * 4  # and the transfers
    assert set(study.winners) == {"1", "2", "3"}
