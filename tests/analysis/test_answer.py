"""The opening of the report, and the contrasts behind it."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from olora_ray import analysis
from olora_ray.analysis.report import answer
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.notes import featured_tasks
from olora_ray.analysis.tables.contrasts import judged_by_study, pairs_of
from olora_ray.analysis.tables.searches import costs
from olora_ray.analyze import main
from olora_ray.utils.errors import InputError
from tests.analysis.stores import OLORA, TASKS, Store, ablation, chapter_of, inert

SWEEP = {f"lambda1={value:g}": {"lambda1": value} for value in (0.1, 1.0, 10.0)}
DIAGONAL = {(2, "north"), (3, "north"), (3, "east")}
"""What `matrix=diagonal` does not score."""


def graded(settings, task):
    """Each step of `SWEEP` saves 2 points on every old task, and costs nothing."""
    return 80, 8 - 2 * [0, 0.1, 1, 10].index(settings["lambda1"])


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
    shown = chapter.subject.trends.set_index("metric")
    assert shown.difference.forgetting == trend.difference.forgetting
    assert chapter.subject.advice.arm == "O-LoRA (λ1 = 10)"


def test_runs_of_train_make_a_sweep_and_each_form_has_its_own(tmp_path):
    store = Store(tmp_path, noise=1)
    for number, (value, form) in enumerate([(0.0, "l1"), (5.0, "l1"), (50.0, "squared")]):
        for seed in range(2):
            store.add(seed, lambda1=value, penalty=form, study=f"train-{number}")
    points = analysis.sweeps(analysis.load(tmp_path))
    assert sorted(map(sorted, points.groupby("sweep").value.unique())) == [[0, 5], [0, 50]]


def test_backward_transfer_stands_in_for_forgetting_with_its_sign_turned(tmp_path):
    store = ablation(Store(tmp_path, noise=0.3), range(4), {"a": {"lambda1": 5.0}}, skip=DIAGONAL)
    study = chapter_of(store).subject
    row = study.contrasts.set_index("metric").loc["forgetting"]
    assert study.forgetting_from == "backward_transfer"
    assert row.low < -12 < row.high < 0 and row.verdict == "lower"
    assert list(study.scored.groupby("arm", sort=False).forgetting.mean().round()) == [16, 4]


def test_several_orders_pair_by_order_and_seed_over_all_of_them(tmp_path):
    store = Store(tmp_path, noise=0.3)
    orders = {"4": TASKS, "5": TASKS[::-1], "6": (*TASKS[1:], TASKS[0])}
    for name, tasks in orders.items():
        ablation(store, [1], {"a": {"lambda1": 5.0}}, tasks, task_order=name)
    chapter = chapter_of(store)
    row = chapter.subject.contrasts.set_index("metric").loc["forgetting"]
    assert (row.pairs, row.seeds, row.orders, row.verdict) == (3, 1, "4 5 6", "lower")


def test_orders_that_start_alike_count_once_for_each_seed(tmp_path):
    store = Store(tmp_path, noise=0.3)
    for tasks in (TASKS, (*TASKS[:2], *TASKS[:1:-1])):
        ablation(store, [1], {"a": {"lambda1": 5.0}}, tasks)
    assert set(chapter_of(store).subject.contrasts.verdict) == {"one seed: descriptive only"}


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


def test_the_answer_has_few_numbers_and_they_are_those_of_its_table(tmp_path):
    both = ("validation", "test")
    store = ablation(Store(tmp_path, noise=0.2), range(4), {"a": {"lambda1": 5.0}}, splits=both)
    chapter = chapter_of(store)
    stated = re.findall(r"[-+]?\d+\.\d", " ".join(answer.sentences(chapter)))
    settled = chapter.subject.contrasts.query("verdict in ['higher', 'lower']")
    assert sorted(stated) == sorted(f"{abs(value):.1f}" for value in settled.difference)


@pytest.mark.parametrize(
    "law", [{"noise": 0.1}, {"law": inert, "noise": 5}], ids=["clear", "noisy"]
)
def test_a_confirmed_search_is_the_subject_whatever_the_scores(tmp_path, law):
    store = Store(tmp_path, **law)
    ablation(store, range(2), {"a": {"rank": 2}}, study="older")
    store.search({"1": TASKS}, seeds=(1, 2), study="search")
    ablation(store, range(2), {"a": {"rank": 2}}, TASKS[:2], study="newer")
    store.add(study="latest")
    names = [study.name for study in chapter_of(store).studies]
    assert names == ["search", "newer", "older", "latest"]


def test_a_base_run_is_named_for_what_it_is_in_its_own_study(tmp_path):
    store = Store(tmp_path)
    ablation(store, [1], {"lambda1=5": {"lambda1": 5.0}}, study="weights", **OLORA)
    ranks = {f"rank={rank}": {"rank": rank} for rank in (16, 2)}
    ablation(store, [1], ranks | {"mine": {"lambda2": 0.1}}, study="ranks", lambda1=5.0, **OLORA)
    chapter = chapter_of(store)
    ranks, weights = (study.arms for study in chapter.studies)
    assert weights == ["no constraint", "O-LoRA (λ1 = 5)"]
    assert ranks == [
        "O-LoRA (λ1 = 5, rank = 8)",
        "mine",
        *(f"O-LoRA (λ1 = 5, rank = {rank})" for rank in (2, 16)),
    ]
    assert set(chapter.named_frames["summary"].schedule) == {*ranks, *weights}
    assert len({chapter.looks[arm].color for arm in (*ranks, *weights)}) == 6


def test_runs_of_train_are_compared_with_the_simplest(tmp_path):
    store = Store(tmp_path, noise=0.3)
    for value in (5.0, 0.0):
        for seed in range(3):
            store.add(seed, lambda1=value, study=f"train-{value}", **OLORA)
    study = chapter_of(store).subject
    assert study.reference == "no constraint"
    assert study.contrasts.set_index("metric").difference.forgetting == pytest.approx(-12, abs=1)


def test_a_task_that_never_passes_its_most_common_answer_is_not_learned(tmp_path):
    store = Store(tmp_path, lambda _, task: (50 if task == "east" else 80, 15))
    store.add(most_common={"north": 50.0, "east": 50.0, "south": 79.0})
    rows = featured_tasks(chapter_of(store).subject).set_index("task")
    assert rows.at_end.north < rows.most_common.north < rows.just_after.north
    assert list(rows.is_learned[:3]) == [True, False, True]
    assert pd.isna(rows.is_learned.west) and pd.isna(rows.most_common.west)


def test_a_search_and_its_confirmation_have_their_own_hours_on_named_hardware(tmp_path):
    store = Store(tmp_path)
    store.search({"1": TASKS}, [1], {"processor": "NVIDIA A10G", "workers": 2}, device="cuda")
    results = analysis.load(tmp_path)
    rows = costs(results)
    assert rows[["part", "hardware"]].to_numpy().tolist() == [
        ["search", "an unknown GPU"],
        ["confirmation", "NVIDIA A10G, 2 workers"],
    ]
    confirmed = results.stages.stage_id[results.stages.processor.notna()].nunique()
    total = results.stages.stage_id.nunique()
    assert list(rows.hours * 3600) == pytest.approx([12 * (total - confirmed), 12 * confirmed])


def test_a_pair_from_the_same_hardware_is_preferred_and_others_are_marked(tmp_path):
    store = Store(tmp_path, noise=1)
    runs = {"role": "confirmation", "precision": "fp32", "processor": "EPYC", "device": "cpu"}
    others = {1: {}, 2: {"processor": "Xeon"}, 3: {"device": "cuda"}, 4: {"processor": None}}
    for seed, other in others.items():
        store.add(seed, label="winner", lambda1=5.0, **runs)
        store.add(seed, label="unconstrained", **runs | other)
    later = store.add(1, label="unconstrained", **runs | {"precision": "bf16"})
    results = analysis.load(tmp_path)
    pairs = pairs_of(results).query("metric == 'average_accuracy'")
    assert dict(zip(pairs.seed, pairs.mixed_hardware, strict=True)) == {
        **{1: False, 2: True, 3: True, 4: False}
    }
    assert later not in set(pairs.run_ids.explode())
    for rows in (
        analysis.comparisons(results),
        analysis.compare(results, "study/winner", "study/unconstrained"),
    ):
        assert set(zip(rows.pairs, rows.mixed_hardware, strict=True)) == {(4, 2)}
    (table,) = [t for t in text_tables(chapter_of(store)) if t.name == "arms"]
    assert list(table.rows.mixed_hardware) == [0, 2]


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
    for arm, name in zip(chapter.featured_orders[0].arms, names, strict=True):
        assert arm.name.startswith(name) and len(arm.by_seed) == 3
    assert len({chapter.looks[arm.name] for arm in chapter.featured_orders[0].arms}) == 3
