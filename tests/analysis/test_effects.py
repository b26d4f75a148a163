from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray import analysis
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.notes import notes
from olora_ray.analysis.stats.intervals import DESCRIPTIVE, HIGHER, LOWER
from olora_ray.analysis.stats.siblings import first_round_of
from olora_ray.data.benchmarks.olora import ORDERS
from tests.analysis.stores import TASKS, Store, ablation, inert

pytestmark = pytest.mark.slow


def effects(folder, by=None):
    rows = analysis.paired_effects(analysis.load(folder), by)
    return rows.set_index(["setting", "source", "outcome", *filter(None, [by])]).sort_index()


def test_a_planted_effect_is_found_with_its_sign_and_size(tmp_path):
    ablation(Store(tmp_path, noise=0.7), range(10), {"lambda1=5": {"lambda1": 5.0}})
    found = effects(tmp_path).loc["lambda1"]
    # Twins add up: at positions 2, 3 and 4 the old tasks are ahead by 6, 8 and 32 / 3.
    planted = {
        ("siblings", "old tasks"): 6,
        ("siblings", "new task"): -2,
        ("twins", "old tasks"): (6 + 8 + 32 / 3) / 3,
        ("twins", "new task"): -2,
    }
    assert set(found.index) == set(planted)
    for key, size in planted.items():
        row = found.loc[key]
        assert row.low < size < row.high < row.low + 2.5
        assert (row.verdict, row.seeds) == (HIGHER if size > 0 else LOWER, 10)


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("lr_schedule", "constant", "linear"),
        ("warmup", 0.0, 0.1),
        ("optimizer", "adamw", "sgd"),
        ("weight_decay", 0.0, 0.1),
        ("max_steps", None, 5),
    ],
)
def test_runs_of_different_recipes_are_no_pair(tmp_path, name, usual, other):
    store = Store(tmp_path)
    for seed in range(2):
        store.add(seed, **{name: [usual] * len(TASKS)})
        store.add(seed, lambda1=5.0, **{name: [other] * len(TASKS)})
    assert effects(tmp_path).empty
    store.add(0, lambda1=2.0, **{name: [usual] * len(TASKS)})
    assert set(effects(tmp_path).higher_value) == {2.0}


def test_an_effect_says_when_it_pools_several_orders(tmp_path):
    store = ablation(Store(tmp_path), range(2), {"lambda1=5": {"lambda1": 5.0}})
    assert set(effects(tmp_path).orders) == {1}
    ablation(store, range(2, 4), {"lambda1=5": {"lambda1": 5.0}}, TASKS[::-1])
    assert set(effects(tmp_path).orders) == {2}


def test_the_variants_of_a_sweep_stand_in_the_order_of_their_values(tmp_path):
    values = ["0", "1e-05", "0.0001", "0.5", "2", "16", "1e+06"]
    variants = {f"lambda1={value}": {"lambda1": float(value)} for value in values}
    ablation(Store(tmp_path), [1], dict(sorted(variants.items())), lambda1=7.0)
    (chapter,) = chapters(analysis.load(tmp_path))
    assert list(chapter.frames["comparisons"].label.unique()) == list(variants)
    for name in ("summary", "paper_table"):
        assert list(chapter.frames[name].schedule) == ["base", *variants]


def test_studies_that_ran_at_once_are_summarised_one_after_the_other(tmp_path):
    store = Store(tmp_path)
    for rank, study in enumerate("baba", 1):
        store.add(study=study, label=f"{study}{rank}", rank=rank)
    assert list(analysis.summary(analysis.load(tmp_path)).schedule) == ["b1", "b3", "a2", "a4"]


def test_a_base_that_two_ablations_share_stands_with_the_first(tmp_path):
    store = Store(tmp_path)
    for rank in (4, 2):
        ablation(store, [1], {f"rank={rank}": {"rank": rank}}, study=f"rank{rank}")
    assert list(analysis.summary(analysis.load(tmp_path)).schedule) == ["base", "rank=4", "rank=2"]


def test_with_no_effect_about_95_in_100_intervals_cover_zero(tmp_path):
    store, variants = Store(tmp_path, inert, noise=2), {"a": {"lambda1": 1.0}, "b": {"rank": 2}}
    for number in range(60):  # Each model is an experiment of its own.
        ablation(store, range(3), variants, TASKS[:3], model=f"model{number}")
    results = analysis.load(tmp_path)
    frames = analysis.paired_effects(results, "position"), analysis.comparisons(results)
    for rows in frames:
        assert len(rows) >= 480
        assert 0.92 < ((rows.low <= 0) & (rows.high >= 0)).mean() < 0.98


def test_each_setting_gets_its_own_effect_at_its_own_task(tmp_path):
    def law(settings, task):
        return 70 + settings["rank"], 5 - 30 * settings["lambda2"] * (task == "south")

    variants = {"rank=2": {"rank": 2}} | {
        f"at {at}": {"lambda2": [0.1 * (n == at) for n in range(1, 5)]} for at in (2, 3, 4)
    }
    ablation(Store(tmp_path, law), range(2), variants)
    found = effects(tmp_path, "task").effect
    assert dict(found["lambda2", "siblings", "old tasks"]) == pytest.approx(
        {"east": 0, "south": 3, "west": 0}
    )
    assert list(found["rank", "twins", "new task"]) == pytest.approx([6] * 4)
    assert "lambda1" not in found


@pytest.mark.parametrize(
    "other",
    [
        {"seed": 1},
        {"learning_rate": 0.01},
        {"penalty": "squared"},
        {"model": "other"},
        {"max_source_tokens": 64},
        {"splits": ("validation",)},
    ],
    ids=str,
)
def test_runs_that_also_differ_in_something_else_are_no_pair(tmp_path, other):
    store = Store(tmp_path)
    store.add(lambda1=0.5)
    store.add(lambda1=5.0, **other)
    assert effects(tmp_path).empty


def test_lambda1_acts_on_the_first_task_only_after_a_users_adapter(tmp_path):
    for name, adapter in {"plain": None, "adapter": "0123456789"}.items():
        store = Store(tmp_path / name)
        for value in (0.0, 5.0):
            store.add(tasks=TASKS[:1], lambda1=value, init_adapter=adapter)
    assert effects(tmp_path / "plain").empty
    assert effects(tmp_path / "adapter").effect["lambda1", "siblings", "new task"] == -2


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.lists(st.sampled_from([0.0, 0.1, 0.5, 5.0, 50.0]), min_size=2, max_size=7))
def test_a_familys_effect_is_the_mean_over_its_pairs(tmp_path_factory, values):
    store = Store(folder := tmp_path_factory.mktemp("family"), noise=3)
    for number, value in enumerate([*values, 1.0]):  # A repeated value is the same stage again.
        store.add(lambda1=value, role="trial", label="candidate", trial=number, stop=2)
    results = analysis.load(folder)
    cells = results.scores.query("position == 2 and eval_task == 'north'").merge(results.stages)
    accuracy = cells.groupby("lambda1").accuracy.first()
    pairs = [higher - lower for lower, higher in combinations(accuracy, 2)]
    row = effects(folder).loc["lambda1", "siblings", "old tasks"]
    assert (row.effect, row.pairs) == (pytest.approx(np.mean(pairs)), len(pairs))


def test_one_seed_is_descriptive_however_many_pairs_it_has(tmp_path):
    ablation(Store(tmp_path, noise=1), [0], {str(v): {"lambda1": v} for v in (0.1, 1.0, 2.0, 9.0)})
    found = effects(tmp_path)
    assert set(found.verdict) == {DESCRIPTIVE}
    assert found.low.isna().all()


def test_a_variant_is_compared_with_its_own_twin(tmp_path):
    store = ablation(Store(tmp_path), range(3), {"lambda1=5": {"lambda1": 5.0}})
    store.add(9, role="ablation", label="base")  # Its variant is still running.
    found = analysis.comparisons(analysis.load(tmp_path)).set_index("metric")
    assert dict(found.difference) == {
        "average_accuracy": 7.5,
        "learning_accuracy": -1.5,
        "backward_transfer": 12,
        "forgetting": -12,
    }
    assert set(found.seeds) == {3}


def test_a_variant_that_ends_early_is_compared_at_that_position(tmp_path):
    early = {"lambda1": [0.0, 5.0, 0.0, 0.0], "stop": 2, "status": "complete"}
    results = analysis.load(ablation(Store(tmp_path), range(2), {"at 2": early}).files.location)
    found = analysis.comparisons(results).set_index("metric").difference
    assert (found.average_accuracy, found.forgetting) == (2, -6)
    assert list(analysis.summary(results).schedule) == ["base"]


def test_orders_are_pooled_within_a_seed_and_replayed_on_each_other(tmp_path):
    Store(tmp_path).search({"a": TASKS, "b": TASKS[::-1]}, seeds=(1, 2))
    results = analysis.load(tmp_path)
    rows = analysis.comparisons(results).query("label == 'winner' and against == 'unconstrained'")
    rows = rows[rows.metric == "average_accuracy"]
    assert rows[["task_order", "difference", "seeds"]].to_numpy().tolist() == [
        [order, 7.5, 2] for order in ("a", "all", "b")
    ]
    moved = analysis.transfer(results)
    assert set(zip(moved.found_on, moved.task_order, strict=True)) == {
        (found, replayed) for found in "ab" for replayed in "ab"
    }


def test_the_task_that_hurts_and_the_predictor_that_tells_are_found(tmp_path):
    def law(settings, task):
        return 80, (10 if task == "south" else 1) + 4 / (1 + settings["lambda1"])

    store = Store(tmp_path, law, noise=0.05)
    for seed in range(4):
        for value in (0.0, 0.3, 1.0, 3.0, 9.0):
            store.add(seed, lambda1=value, role="trial", label="constant", splits=("validation",))
    results = analysis.load(tmp_path)
    hurt = analysis.interference(results).groupby("task").change.mean()
    assert hurt["south"] - hurt["west"] == pytest.approx(-9, abs=0.1)
    found = analysis.predictors(results).set_index(["predictor", "among"])
    assert found.correlation["overlap", "same task"] > 0.95
    assert found.low["update_norm", "same task"] < 0 < found.high["update_norm", "same task"]
    (trend,) = analysis.importances(results).itertuples()
    assert (trend.setting, trend.trials) == ("lambda1", 20)
    assert trend.forgetting < -0.95


def test_the_diagnostics_look_at_old_tasks_across_one_stage(tmp_path):
    store = Store(tmp_path, detail=True)
    runs = [store.add(lambda1=0.0), store.add(lambda1=5.0)]
    results = analysis.load(tmp_path)
    changes = analysis.loss_changes(results, runs, position=3)
    assert set(changes.eval_task) == {"north", "east"}
    spread = changes.groupby("run_id").change.agg(["min", "max", "size"]).loc[runs]
    np.testing.assert_allclose(spread, [[0.16, 0.16, 40], [0.04, 0.04, 40]])
    drift = analysis.hidden_drift(results, runs).groupby(["run_id", "layer"]).drift.mean()
    pd.testing.assert_series_equal(drift[runs[0]], 4 * drift[runs[1]])


def test_the_report_says_when_the_forecast_predicts_better(tmp_path):
    store = Store(tmp_path, lambda settings, task: (80, 9 / (1 + settings["lambda1"])), noise=0.05)
    for seed in range(4):
        for value in (0.0, 0.3, 1.0, 3.0, 9.0):
            store.add(seed, lambda1=value, forecast=True)
    (chapter,) = chapters(analysis.load(tmp_path))
    (sentence,) = [text for text in notes(chapter) if "forecast" in text]
    assert "forgets better than subspace overlap" in sentence
    assert "and better than update size" in sentence


def test_the_first_round_of_a_stored_study_stays_what_it_was():
    assert first_round_of(tuple(ORDERS[5])) == ("WiC", "dbpedia", "agnews", "yelp", "yahoo")


def test_siblings_that_a_search_scored_in_rounds_are_compared_on_the_first(tmp_path):
    """A sibling that was stopped counts too, or the effect would be that of the survivors."""
    store = Store(
        tmp_path, lambda settings, task: (80, {0: 5, 1: 5, 2: 1, 3: 15}[settings["lambda1"]])
    )
    trial = {"role": "trial", "splits": ("validation",)}
    later = [(4, task) for task in TASKS if task not in first_round_of(TASKS)]
    for seed in range(2):
        store.add(seed, **trial, label="path", lambda1=[1.0, 1.0, 1.0, 2.0])
        store.add(seed, **trial, label="candidate", lambda1=1.0, stop=4)
        store.add(
            seed, **trial, label="candidate", lambda1=[1.0, 1.0, 1.0, 3.0], stop=4, skip=later
        )
    row = effects(tmp_path).loc["lambda1", "siblings", "old tasks"]
    assert (row.pairs, row.effect) == (6, pytest.approx((4 - 10 - 14) / 3))


def test_a_projection_has_the_same_name_among_runs_and_among_effects(tmp_path):
    store = Store(tmp_path)
    form = {"constraint": "olora", "factor": "A", "projection": "nullspace", "update_norm": None}
    for lambda1, rank in [(0.0, 8), (0.0, 4), (5.0, 8)]:
        store.add(lambda1=lambda1, rank=rank, **{name: [value] * 4 for name, value in form.items()})
    results = analysis.load(tmp_path)
    assert list(results.runs.form) == ["nullspace", "nullspace", "olora + nullspace"]
    found = analysis.paired_effects(results)
    assert set(zip(found.setting, found.form, strict=True)) == {
        ("rank", "nullspace"),
        ("lambda1", "olora + nullspace"),
    }
