import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from olora_ray.analysis.stats.intervals import (
    estimates,
    over_seeds,
    paired_interval,
    stopping,
    with_verdicts,
)

SMALL, TOO_FEW = "no difference above 2", "too few seeds to say"
STUDIES = 4000
# Three standard errors of a share near 5%, among so many studies.
SLACK = 3 * math.sqrt(0.05 * 0.95 / STUDIES)


def row_of(differences, **columns):
    rows = pd.DataFrame({"setup": "", "seed": range(len(differences)), "gap": differences})
    return next(over_seeds(rows.assign(**columns), ["setup"], "gap", margin=2).itertuples())


def simulated(gaps, orders=1, **columns):
    """`gaps` is (study, contrast, order and seed)."""
    study, contrast, pair = (index.ravel() for index in np.indices(gaps.shape))
    rows = {"study": study, "contrast": contrast, "first_task": pair % orders}
    rows = pd.DataFrame(rows | {"seed": pair // orders, "gap": gaps.ravel()} | columns)
    return estimates(rows, ["study", "contrast"], "gap")


def covers(rows, truth):
    """Where there is no interval, nothing was claimed."""
    return (~((rows.low > truth + 1e-9) | (rows.high < truth - 1e-9))).mean()


@pytest.mark.parametrize("pairs", [2, 3, 10])
def test_interval_and_p_equal_scipys_paired_t_test(pairs):
    after, before = np.random.default_rng(pairs).normal(size=(2, pairs))
    expected = stats.ttest_rel(after, before)
    for found in (paired_interval(list(after - before)), row_of(after - before)):
        assert (found.low, found.high) == pytest.approx(expected.confidence_interval())
    assert found.p == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([3, 4, 5], "higher"),
        ([-3, -4, -5], "lower"),
        ([-0.2, 0.1, 0.3], SMALL),
        ([-1, 4, 5], TOO_FEW),
        ([3, 3], TOO_FEW),
        ([0, 0], TOO_FEW),
        ([0.1 + 0.2, 0.3, 0.3], TOO_FEW),
        ([3] * 3, TOO_FEW),
        ([60] * 3, "higher"),
        ([0.1 + 0.2 - 0.3] * 7, SMALL),
        ([40], "one seed: descriptive only"),
        ([40, math.nan], "one seed: descriptive only"),
    ],
)
def test_verdict_says_what_the_seeds_support(differences, verdict):
    row = row_of(differences)
    assert row.verdict == verdict
    assert pd.isna(row.seeds_needed) == (verdict in ("higher", "lower", SMALL))


def test_the_same_stages_on_both_sides_need_no_more_seeds():
    row = row_of([0.0], same=True)
    assert (row.verdict, row.low, row.high) == ("the same runs", 0, 0)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.floats(-100, 100), min_size=2, max_size=4))
def test_no_interval_leaves_the_possible_range(differences):
    row = row_of(differences)
    assert pd.isna(row.low) or -100 - 1e-9 <= row.low <= row.gap <= row.high <= 100 + 1e-9


@pytest.mark.parametrize(("seeds", "orders"), [(2, 1), (3, 1), (8, 1), (1, 3), (2, 3), (3, 3)])
@pytest.mark.parametrize("rows", [20, 600])
def test_intervals_cover_95_in_100(seeds, orders, rows):
    """Accuracy on few rows is coarse, and ties. Orders differ in their effect and their spread."""
    random, order = np.random.default_rng([seeds, orders, rows]), np.arange(seeds * orders) % orders
    effects, shape = 0.02 * (1 + order), (STUDIES, 1, seeds * orders)
    gain = effects + random.normal(0, 0.02 * (1 + order), shape)
    gaps = (random.binomial(rows, 0.5 + gain) - random.binomial(rows, 0.5, shape)) * 100 / rows
    assert covers(simulated(gaps, orders), 100 * effects.mean()) > 0.95 - SLACK


@pytest.mark.parametrize("seeds", [2, 3, 8])
def test_a_null_effect_is_found_in_at_most_5_studies_of_100(seeds):
    random = np.random.default_rng(seeds)
    scores = random.binomial(200, 0.6 + random.normal(0, 0.03, (STUDIES, 13, seeds))) / 2
    rows = simulated(scores[:, 1:] - scores[:, :1])  # Twelve variants share one base run.
    found = with_verdicts(rows, "gap", ["study"], 2, np.where(rows.contrast, 1, 11))
    assert found.verdict.isin(["higher", "lower"]).groupby(found.study).any().mean() < 0.05 + SLACK
    assert (rows.p < 0.05).groupby(rows.study).any().mean() > 0.2  # So the correction does it.


def test_the_seeds_needed_give_a_verdict_about_four_times_in_five():
    needed = row_of([-1.0, 3.0, 7.0]).seeds_needed
    gaps = np.random.default_rng(0).normal(3, 4, (1000, 1, needed))
    assert (
        0.75
        < (with_verdicts(simulated(gaps), "gap", ["study"], 2).verdict == "higher").mean()
        < 0.9
    )


@pytest.mark.parametrize("deviation", [1, 3, 4])
def test_stopping_on_width_keeps_the_coverage(deviation):
    gaps = np.random.default_rng(deviation).normal(0, deviation, (STUDIES, 1, 12))
    looks = pd.concat(simulated(gaps[..., :seeds], adaptive=True) for seeds in range(3, 13))
    stops = looks[(looks.high - looks.gap <= 2) | (looks.seeds == 12)].drop_duplicates("study")
    assert covers(stops, 0) > 0.95 - SLACK
    assert list(stopping(looks, 2).is_precise) == list(looks.high - looks.gap <= 2)
