"""Intervals count the luck of the rows, which all seeds share."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.intervals import LUCKS, ROWS, SEEDS, coverage
from olora_ray import analysis
from olora_ray.analysis.stats.intervals import estimates, stopping
from olora_ray.analysis.stats.metric_cells import cell_weights
from olora_ray.analysis.stats.row_luck import row_luck
from olora_ray.domain.accuracy_matrix import matrix_metrics
from olora_ray.store.files import Files
from tests.analysis.stores import TASKS, Store, ablation, inert

THREE = TASKS[:3]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("rows"), noise=0.3, row_luck=12)
    ablation(store, range(4), {f"lambda1={v}": {"lambda1": v} for v in (1.0, 5.0)}, THREE)
    store.add(study="search", role="trial", label="constant", splits=("validation",), lambda1=9.0)
    return store.files.location


def points_of(results):
    """By label: (seeds, positions, tasks, rows), read without the code under test."""
    answers = pd.read_parquet(f"{results.files.location}/tables/answers").query("split == 'test'")
    rows = results.scores.merge(results.runs[["run_id", "label", "seed"]]).merge(
        answers[["stage_id", "eval_id", "example_id", "score"]]
    )
    found = {label: np.full((4, 3, 3, 50), np.nan) for label in rows.label.unique()}
    for row in rows.itertuples():
        place = row.seed, row.position - 1, THREE.index(row.eval_task), row.example_id
        found[row.label][place] = 100 * row.score
    return found


def interval_of(gaps):
    """Satterthwaite's interval for (seeds, tasks, rows) of differences."""
    seeds, tasks, rows = gaps.shape
    of_seeds = gaps.mean(axis=(1, 2)).var(ddof=1) / seeds
    of_tasks = gaps.mean(axis=0).var(axis=1, ddof=1) / rows / tasks**2
    total = of_seeds + of_tasks.sum()
    freedom = total**2 / (of_seeds**2 / (seeds - 1) + (of_tasks**2).sum() / (rows - 1))
    return stats.t.interval(0.95, freedom, gaps.mean(), total**0.5)


def test_every_kind_of_interval_is_satterthwaites_over_seeds_and_rows(folder):
    results = analysis.load(folder, "study")
    points = points_of(results)
    gaps = points["lambda1=5.0"] - points["base"]
    paired = analysis.comparisons(results).query("label == 'lambda1=5.0'").set_index("metric")
    direct = analysis.compare(results, "study/lambda1=5.0", "study/base").set_index("metric")
    trend = analysis.trends(results).set_index("metric")
    twins = analysis.paired_effects(results, "position").query(
        "source == 'twins' and position == 3"
    )
    hurt = analysis.interference(results).query("task == 'south' and old_task == 'north'")
    fallen = gaps[:, 2, :2] - gaps[:, [0, 1], [0, 1]]
    for row, expected in [
        (paired.loc["average_accuracy"], gaps[:, 2]),
        (direct.loc["average_accuracy"], gaps[:, 2]),
        (paired.loc["backward_transfer"], fallen),
        # A line through three values rises by the last one minus the first.
        (trend.loc["average_accuracy"], gaps[:, 2]),
        # Of three pairs of values, the middle one is once the higher and once the lower.
        (twins.set_index("outcome").loc["old tasks"], 2 / 3 * gaps[:, 2, :2]),
        (hurt.iloc[0], np.mean([own[:, 2, :1] - own[:, 1, :1] for own in points.values()], 0)),
    ]:
        assert row.covers == "seeds and rows"
        assert (row.low, row.high) == pytest.approx(interval_of(expected), abs=1e-4)


def test_only_the_answers_that_an_interval_needs_are_read_and_each_once(folder, monkeypatch):
    read, real = Counter(), Files.read
    monkeypatch.setattr(Files, "read", lambda own, name: read.update([name]) or real(own, name))
    results = analysis.load(folder)
    analysis.comparisons(results)
    analysis.compare(results, "study/lambda1=5.0", "study/base")
    parts = {name.split("/")[-1][:-8]: n for name, n in read.items() if "/answers/" in name}
    scores = results.scores.query("split == 'test'")
    assert set(parts.values()) == {1}
    assert set(parts) <= set(scores.stage_id + "-" + scores.eval_id)


def test_without_all_its_answers_an_interval_says_that_it_covers_seeds_alone(tmp_path):
    store = Store(tmp_path, noise=0.3, row_luck=12)
    ablation(store, range(3), {"a": {"lambda1": 5.0}}, TASKS[:2])
    results = analysis.load(tmp_path)
    before = analysis.comparisons(results).set_index("metric")
    last = results.scores.query("position == 2 and eval_task == 'north'").iloc[-1]
    (tmp_path / f"tables/answers/{last.stage_id}-{last.eval_id}.parquet").unlink()
    after = analysis.comparisons(analysis.load(tmp_path)).set_index("metric")
    assert list(after.covers[["average_accuracy", "learning_accuracy"]]) == [
        *("seeds", "seeds and rows")
    ]
    assert after.low.average_accuracy > before.low.average_accuracy + 1


def test_where_rows_hold_a_verdict_back_it_asks_for_rows_and_not_for_seeds(tmp_path):
    found = {}
    for name, luck in {"rows": (0.1, 20), "seeds": (4, 0.1)}.items():
        store = Store(tmp_path / name, inert, luck[0], row_luck=luck[1])
        ablation(store, range(3), {"a": {"lambda1": 5.0}}, TASKS[:2])
        rows = analysis.comparisons(analysis.load(tmp_path / name)).set_index("metric")
        found[name] = rows.loc["average_accuracy"]
    assert found["rows"].verdict == "too few rows to say"
    assert found["rows"].rows_factor >= 4 and found["rows"].seeds_needed < 10
    assert found["seeds"].verdict == "too few seeds to say"
    assert pd.isna(found["seeds"].rows_factor) and found["seeds"].seeds_needed > 3


@pytest.mark.parametrize(
    ("spread", "lasting", "expected"),
    [(0.1, 0.1, [True, False]), (0.1, 4.0, [False, True]), (3.0, 4.0, [False, False])],
)
def test_adding_seeds_stops_when_it_has_done_what_it_can(spread, lasting, expected):
    gaps = pd.DataFrame({"rival": "", "seed": range(3), "gap": np.arange(3) * spread})
    luck = pd.DataFrame(
        {"rows_variance": [lasting], "lasting_variance": lasting, "rows_freedom": 99}
    )
    table = estimates(gaps, ["rival"], "gap", luck=lambda _: luck)
    assert list(stopping(table, 2).iloc[0]) == expected


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(2, 6), st.integers(0, 99))
def test_a_metric_is_the_sum_of_its_weighted_cells(tasks, seed):
    matrix = np.random.default_rng(seed).integers(0, 5, (tasks + 1, tasks)).astype(float)
    for metric, value in matrix_metrics(matrix[1:], matrix[0]).items():
        assert (cell_weights(matrix, metric) * matrix).sum() == pytest.approx(value)


def test_cells_on_other_rows_count_as_independent_and_on_the_same_rows_as_paired():
    scores = np.random.default_rng(0).random(40)
    terms = pd.DataFrame({"unit": [0, 0, 1, 1], "stage_id": [*"abab"], "weight": [1, -1, 1, -1]})
    terms = terms.assign(estimate=0, eval_id="", eval_task="")
    variances = []
    for ids in (np.arange(40), np.arange(40, 80)):
        cells = {("a", ""): (np.arange(40), scores), ("b", ""): (ids, scores)}
        variances.append(row_luck(terms, lambda _, cells=cells: cells).rows_variance[0])
    assert variances == pytest.approx([0, 2 * stats.sem(100 * scores) ** 2])


@pytest.mark.slow
@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("rows", ROWS)
def test_intervals_cover_the_truth_where_seeds_alone_would_not(seeds, rows):
    both, alone = coverage(LUCKS["both"], seeds, rows, 500 if seeds == 3 else 200)
    assert both >= 0.92
    assert alone < 0.7 or (seeds, rows) != (30, 50)
