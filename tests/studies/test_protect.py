"""`protect` gives a constraint the statistics of tasks that are never trained."""

import pytest

from olora_ray import api
from olora_ray.plugins.registry import CONSTRAINTS
from tests.studies.months import KFAC, assert_same_updates, penalty_of, refusal, stages_of

PROTECTED = KFAC | {"protect": ["b"], "lambda1": 1000}


def loss_on_b(study, data):
    scored = api.evaluate(study.run_ids[0], results=study.location, data=data, tasks="b")
    return scored.loss.item()


@pytest.mark.parametrize("how", [{}, {"constraint": "olora", "projection": "nullspace"}])
def test_even_the_first_task_is_constrained_and_the_protected_one_is_not_learned(months, how):
    free, held = (months.first(own | how, tasks="a") for own in (KFAC, PROTECTED))
    assert list(stages_of(held).task) == ["a"]
    assert stages_of(held).checksum.item() != stages_of(free).checksum.item()
    assert list(held.results.runs.protect.item()) == ["b"]


def test_a_protected_task_moves_less(months):
    still = months.first(KFAC | {"learning_rate": 1e-9}, tasks="a")
    free, held = (months.first(own | {"epochs": 8}, tasks="a") for own in (KFAC, PROTECTED))
    before, loose, kept = (loss_on_b(study, months.old) for study in (still, free, held))
    assert abs(kept - before) < abs(loose - before) / 2


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_a_penalty_on_earlier_adapters_copes_with_statistics_but_no_adapter(months, constraint):
    settings = PROTECTED | {"constraint": constraint, "projection": "nullspace", "lambda1": 1}
    assert list(months.first(settings, tasks="a").results.runs.status) == ["complete"]


def test_other_protected_rows_make_other_stages(months):
    before = months.first(PROTECTED, tasks="a").run_ids
    months.lab.write_task("b", "IMDB", version=7, folder=months.old)
    assert months.first(PROTECTED, tasks="a").run_ids != before


@pytest.mark.parametrize("source", ["store", "export"])
def test_protection_lasts_when_its_rows_are_gone(months, source):
    whole = months.whole(PROTECTED, tasks="a,c")
    first = months.first(PROTECTED, tasks="a")
    after = months.export(first, statistics=True).folder if source == "export" else "best"
    months.delete_old_rows()
    assert_same_updates(months.updates(months.later(after, tasks="c")), months.updates(whole))


def test_an_adapter_from_elsewhere_is_protected_by_rows_like_its_own_or_refused(months):
    given = {"init_adapter": months.export(months.first(KFAC, tasks="b")).folder, "tasks": "a"}
    assert "--set protect=" in refusal(months.first, KFAC, **given)
    assert penalty_of(months.first(PROTECTED, **given)) > 0


def test_other_rows_stand_in_for_statistics_that_are_lost(months):
    export = months.export(months.first(KFAC)).folder
    months.delete_old_rows()
    later = months.later(export, {"protect": ["d"]}, tasks="c", results=months.fresh)
    assert penalty_of(later) > 0


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"protect": ["b"]}, "constraint=kfac"),
        (KFAC | {"protect": ["a"]}, "trained on"),
        (KFAC | {"protect": ["bb"]}, "bb"),
        ({"protect": ["b"], "method": "seqlora"}, "protect"),
    ],
)
def test_protection_that_cannot_act_is_refused(months, settings, cause):
    assert cause in refusal(months.first, settings, tasks="a")
