"""The opening of the report, and the contrasts behind it."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from olora_ray import analysis
from olora_ray.analysis.report import answer
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.notes import notes
from olora_ray.analysis.report.seed_command import more_seeds
from olora_ray.analysis.tables.contrasts import judged_by_study, pairs_of
from olora_ray.analyze import main
from olora_ray.store.studies import write_study
from olora_ray.utils.errors import InputError
from tests.analysis.stores import TASKS, Store, ablation, inert

SWEEP = {f"lambda1={value:g}": {"lambda1": value} for value in (0.1, 1.0, 10.0)}
DIAGONAL = {(2, "north"), (3, "north"), (3, "east")}
"""What `matrix=diagonal` does not score."""


def graded(settings, task):
    """Each step of `SWEEP` saves 2 points on every old task, and costs nothing."""
    return 80, 8 - 2 * [0, 0.1, 1, 10].index(settings["lambda1"])


def chapter_of(store):
    (chapter,) = chapters(analysis.load(store.files.location))
    return chapter


def test_a_sweep_has_its_trend_within_seeds_and_a_value_to_use(tmp_path):
    store = Store(tmp_path, graded, noise=0.3)
    chapter = chapter_of(ablation(store, range(6), SWEEP, splits=("validation", "test")))
    trend = chapter.frames["trends"].query("split == 'test'").set_index("metric")
    # An old task is followed by two stages on average, and the sweep saves 6 points at each.
    assert trend.low.forgetting < -12 < trend.high.forgetting
    assert list(trend.verdict[["forgetting", "learning_accuracy"]]) == [
        *("lower", "no difference above 2")
    ]
    assert sorted(set(chapter.frames["sweeps"].value)) == [0, 0.1, 1, 10]
    assert list(chapter.headline.label.unique()) == ["λ1"]
    effect, advice = answer.sentences(chapter)
    assert effect.startswith("Raising λ1 from 0 to 10 changed forgetting by -1")
    assert "forgetting clearly fell" in effect and "learning moved by under 2 points" in effect
    assert advice.endswith("use λ1 = 10.")


def test_what_to_use_is_never_chosen_on_test(tmp_path):
    store = ablation(Store(tmp_path, graded, noise=0.3), range(3), SWEEP)
    assert not [text for text in answer.sentences(chapter_of(store)) if "use" in text]


def test_runs_of_train_make_a_sweep_and_each_form_has_its_own(tmp_path):
    store = Store(tmp_path, noise=1)
    for number, (value, form) in enumerate([(0.0, "l1"), (5.0, "l1"), (50.0, "squared")]):
        for seed in range(2):
            store.add(seed, lambda1=value, penalty=form, study=f"train-{number}")
    points = analysis.sweeps(analysis.load(tmp_path))
    assert sorted(map(sorted, points.groupby("sweep").value.unique())) == [[0, 5], [0, 50]]


def test_backward_transfer_stands_in_for_forgetting_and_says_so(tmp_path):
    store = ablation(Store(tmp_path, noise=0.3), range(4), {"a": {"lambda1": 5.0}}, skip=DIAGONAL)
    chapter = chapter_of(store)
    assert "changed backward transfer by +1" in answer.sentences(chapter)[0]
    assert "backward transfer stands in for forgetting" in notes(chapter)[0]


def test_several_orders_pair_by_order_and_seed_and_the_claim_says_so(tmp_path):
    store = Store(tmp_path, noise=0.3)
    orders = {"4": TASKS, "5": TASKS[::-1], "6": (*TASKS[1:], TASKS[0])}
    for name, tasks in orders.items():
        ablation(store, [1], {"a": {"lambda1": 5.0}}, tasks, task_order=name)
    chapter = chapter_of(store)
    row = chapter.headline.set_index("metric").loc["forgetting"]
    assert (row.pairs, row.seeds, row.orders, row.verdict) == (3, 1, "4 5 6", "lower")
    assert "for orders 4, 5 and 6 only" in answer.sentences(chapter)[0]


def test_orders_that_start_alike_count_once_for_each_seed(tmp_path):
    store = Store(tmp_path, noise=0.3)
    for tasks in (TASKS, (*TASKS[:2], *TASKS[:1:-1])):
        ablation(store, [1], {"a": {"lambda1": 5.0}}, tasks)
    assert set(chapter_of(store).headline.verdict) == {"one seed: descriptive only"}


@pytest.mark.parametrize("kind", ["sweep", "search"])
def test_a_whole_study_of_no_effect_finds_one_at_most_5_times_in_100(tmp_path, kind):
    """The contrasts of a real study, a thousand times over with noise for their differences."""
    store = Store(tmp_path, noise=1)
    store.search({"1": TASKS}) if kind == "search" else ablation(store, range(3), SWEEP)
    pairs = pairs_of(analysis.load(tmp_path)).drop(columns="study")
    pairs = pairs.merge(pd.DataFrame({"study": range(1000)}), how="cross")
    noise = np.random.default_rng(0).normal(0, 3, len(pairs))
    rows = judged_by_study(pairs.assign(difference=noise, same=False), margin=2)
    assert rows.verdict.isin(["higher", "lower"]).groupby(rows.study).any().mean() < 0.07
    assert (rows.low * rows.high > 0).groupby(rows.study).any().mean() > 0.4


def test_too_few_seeds_come_with_the_command_that_adds_them(tmp_path):
    store = ablation(Store(tmp_path, inert, noise=3), [1, 2], {"a": {"lambda1": 5.0}})
    command = "olora-ray ablate 'my plan.yaml' --seed 1 2 --set rank=4 --max-hours 1.0"
    write_study(store.files, "study", {"command": command, "winners": {}})
    ((what, how),) = more_seeds(chapter_of(store))
    needed = int(re.search(r"needs about (\d+) seeds for forgetting", what)[1])
    start, _, seeds = how.partition(" --seed ")
    assert start == "olora-ray ablate 'my plan.yaml' --set rank=4"
    assert seeds in (" ".join(map(str, range(3, needed + 1))), f"$(seq 3 {needed})")


def test_the_opening_has_the_same_five_sentences_at_most_whatever_the_scores(tmp_path):
    openings = []
    for name, law in {"a": {"noise": 0.1}, "b": {"law": inert, "noise": 5}}.items():
        store = Store(tmp_path / name, **law)
        store.search({"1": TASKS})
        ablation(store, range(3), SWEEP, study="sweep")
        openings.append(answer.sentences(chapter_of(store)))
    planted, noise = ([" ".join(text.split()[:3]) for text in one] for one in openings)
    assert planted == noise
    assert planted == [
        *("Raising λ1 from", "Against no constraint,", "Against the best"),
        *("In the table's", "Use the winner"),
    ]


@pytest.fixture(scope="module")
def rivals(tmp_path_factory):
    """Two searches of unequal budgets, of which "mine" learns 3 points more."""
    store = Store(tmp_path_factory.mktemp("rivals"), lambda s, _: (77 + s["rank"] / 4, 2), 0.3)
    store.search({"1": TASKS}, study="olora")
    store.search({"1": TASKS}, study="mine", rank=20)
    store.add(role="trial", label="constant", study="mine", task_order="1", lambda1=9.0, rank=20)
    store.add(seed=7, study="alone")
    return store.files.location


def test_two_arms_are_compared_across_studies_with_their_budgets(rivals, capsys):
    rows = analysis.compare(analysis.load(rivals), "mine/winner", "olora/winner")
    row = rows.set_index("metric").loc["learning_accuracy"]
    assert row.low < row.difference == pytest.approx(3, abs=0.5)
    assert (row.pairs, row.verdict) == (3, "higher")
    assert row.search_stages == row.against_search_stages + 3 > 20
    back = analysis.compare(analysis.load(rivals), "olora/winner", "mine/winner")
    np.testing.assert_allclose(back.difference, -rows.difference)

    assert main([rivals, "--compare", "mine/winner", "olora/published"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert f"had a search of {row.search_stages} stages" in printed and "had no search" in printed


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mien/winner", "Did you mean mine?"),
        ("mine/winer", "Did you mean winner?"),
        ("winner", "needs its study, as in "),
        ("mine/constant", "stands for 3 different schedules"),
        ("alone/published", "The first has seeds 7"),
    ],
)
def test_an_arm_that_cannot_be_compared_is_refused_with_the_cause(rivals, name, message):
    with pytest.raises(InputError, match=re.escape(message)):
        analysis.compare(analysis.load(rivals), name, "olora/winner")


def test_study_takes_several_names(rivals, capsys):
    for flags in (
        [rivals, "--study", "mine", "alone"],
        ["--study", "mine", "alone", "--results", rivals],
    ):
        assert main([*flags, "--json"]) == 0
        runs = json.loads(capsys.readouterr().out)["runs"]
        assert {run["study"] for run in runs} == {"mine", "alone"}


def test_figures_follow_the_arms_that_are_named(rivals):
    names = ["mine/winner", "olora/winner", "olora/best constant"]
    (chapter,) = chapters(analysis.load(rivals), shown=names)
    assert [(arm.name, len(arm.by_seed)) for arm in chapter.featured_orders[0].arms] == [
        (name, 3) for name in names
    ]
