"""Paired t-intervals, and the verdicts that they support."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit

HIGHER, LOWER, TOO_FEW = "higher", "lower", "too few seeds to say"
DESCRIPTIVE, SAME = "one seed: descriptive only", "the same runs"
SMALL = "no difference above"
"""The start of a verdict, which the margin completes."""
MOST_SEEDS = 1000
"""The highest value of `seeds_needed`."""
INDEPENDENT_UNIT = ["first_task", "seed"]
"""Two differences are independent if they differ in one of these columns. Orders that start with
the same task share stages, so they count once."""

_ALPHA, _POWER = 0.05, 0.8
# Adding seeds until an interval is narrow favours seeds that agree by luck, so that a 95%
# t-interval covers as seldom as 90 times in 100. A 98% one still covers 95.
_ADAPTIVE_ALPHA = 0.02
# Equal means can differ in their last bits. A smaller standard deviation than this is a tie.
_ROUNDING = 1e-9
# Scores are coarse, so seeds can tie by luck. They are then taken to spread by this share of the
# range, which is 2 points of accuracy.
_SPREAD_OF_TIES = 0.02


class Interval(NamedTuple):
    """A mean difference with its 95% interval. Where there is none, the ends are NaN."""

    mean: float
    low: float
    high: float
    pairs: int


def paired_interval(differences: Sequence[float]) -> Interval:
    """Return the 95% t-interval of independent differences. Missing ones (NaN) are left out."""
    values = pd.Series(differences, dtype=float)
    half = float(_half_width(_spread(values.std(), values.count()), values.count()))
    return Interval(values.mean(), values.mean() - half, values.mean() + half, values.count())


def is_precise(differences: Sequence[float], margin: float) -> bool:
    """Tell whether the interval of `--confirm auto` reaches at most `margin` to each side."""
    values = pd.Series(differences, dtype=float)
    deviation = _spread(values.std(), values.count())
    return bool(_half_width(deviation, values.count(), _ADAPTIVE_ALPHA) <= margin)


def estimates(rows: pd.DataFrame, keys: list[str], value: str, limit: float = 100) -> pd.DataFrame:
    """Return the mean of `value` for each group of `keys`, with its interval, cut at ±`limit`.

    The rows of one `INDEPENDENT_UNIT` share their history, so their mean counts as one observation.
    `rows` may have two further columns. `same` says that both sides of a pair are the very same
    stages, and `adaptive` that `is_precise` chose the number of seeds.
    """
    rows = rows.dropna(subset=value)
    defaults = {"first_task": "", "same": False, "adaptive": False}
    rows = rows.assign(**{name: rows.get(name, value) for name, value in defaults.items()})
    pairs = rows.groupby([*keys, *INDEPENDENT_UNIT], dropna=False, as_index=False).agg(
        value=(value, "mean"), same=("same", "all"), adaptive=("adaptive", "any")
    )
    table = pairs.groupby(keys, dropna=False, as_index=False).agg(
        **{value: ("value", "mean")},
        deviation=("value", "std"),
        independent=("value", "size"),
        seeds=("seed", "nunique"),
        same=("same", "all"),
        adaptive=("adaptive", "any"),
    )
    alpha = np.where(table.pop("adaptive"), _ADAPTIVE_ALPHA, _ALPHA)
    mean, count = table[value].astype(float), table.independent
    table["deviation"] = _spread(table.deviation, count, limit)
    half = pd.Series(_half_width(table.deviation, count, alpha), table.index).mask(table.same, 0.0)
    reach = np.maximum(mean.abs(), limit)
    statistic = mean.abs() / (table.deviation / count**0.5)
    return table.assign(
        low=np.maximum(mean - half, -reach),
        high=np.minimum(mean + half, reach),
        seeds=table.seeds.clip(lower=1),
        p=(2 * stdtr(count - 1, -statistic) * _ALPHA / alpha).mask(table.same),
    )


def with_verdicts(
    table: pd.DataFrame, value: str, family: list[str], margin: float, weights: ArrayLike = 1.0
) -> pd.DataFrame:
    """Add `verdict` and `seeds_needed` to a table of `estimates`, and correct its `p`.

    Rows that are equal in the columns of `family` are corrected together, by Holm's method with
    weights. The chance that any of them is wrongly called higher or lower is then at most 5%.
    """
    table = table.assign(weight=weights)
    tested = table[table.p.notna()]
    tested = tested.assign(ratio=tested.p / tested.weight).sort_values("ratio")
    families = tested.groupby(family, dropna=False)
    total = families.weight.transform("sum")
    remaining = total - families.weight.cumsum() + tested.weight
    steps = tested.assign(p=(tested.ratio * remaining).clip(upper=1))
    p = steps.groupby(family, dropna=False).p.cummax().reindex(table.index)
    verdict = pd.Series(TOO_FEW, table.index, "str").case_when(
        [
            (table.same, SAME),
            (table.independent < 2, DESCRIPTIVE),
            ((p < _ALPHA) & (table[value] > 0), HIGHER),
            (p < _ALPHA, LOWER),
            ((table.low > -margin) & (table.high < margin), f"{SMALL} {margin:g}"),
        ]
    )
    level = (_ALPHA * tested.weight / total).reindex(table.index)
    open_rows = table.assign(level=level)[verdict.isin([TOO_FEW, DESCRIPTIVE])]
    needed = _seeds_needed(open_rows, value, margin).reindex(table.index).astype("Int64")
    table = table.assign(verdict=verdict, p=p, seeds_needed=needed)
    return table.drop(columns=["weight", "deviation", "independent", "same"])


def over_seeds(
    rows: pd.DataFrame, keys: list[str], value: str, margin: float, limit: float = 100
) -> pd.DataFrame:
    """Return `estimates` with verdicts, corrected together for all rows of a set-up."""
    return with_verdicts(estimates(rows, keys, value, limit), value, ["setup"], margin)


def _half_width(deviation: ArrayLike, pairs: ArrayLike, alpha: Any = _ALPHA) -> np.ndarray:
    count = np.asarray(pairs, dtype=float)
    return np.asarray(stdtrit(count - 1, 1 - alpha / 2) * deviation / np.maximum(count, 1) ** 0.5)


def _spread(deviation: ArrayLike, pairs: ArrayLike, limit: float = 100) -> np.ndarray:
    """Return the standard deviation to compute with.

    Where all pairs tie, it is NaN for two of them and an assumed value for more.
    """
    seen = np.asarray(deviation, dtype=float)
    assumed = np.where(np.asarray(pairs) > 2, _SPREAD_OF_TIES * limit, np.nan)
    return np.where(seen > _ROUNDING, seen, assumed)


def _seeds_needed(rows: pd.DataFrame, value: str, margin: float) -> "pd.Series[float]":
    """Return how many seeds give a verdict four times in five, at the mean and spread seen."""
    size, deviation, level, present = (
        rows[name].abs().to_numpy(dtype=float)[:, None]
        for name in (value, "deviation", "level", "seeds")
    )
    seeds = np.unique(np.geomspace(3, MOST_SEEDS, 60).round())
    pairs = seeds * rows.independent.to_numpy(dtype=float)[:, None] / present
    error, for_power = deviation / pairs**0.5, ndtri(_POWER)
    shows_it = size > (stdtrit(pairs - 1, 1 - level / 2) + for_power) * error
    rules_it_out = margin - size > (stdtrit(pairs - 1, 0.975) + for_power) * error
    # Where the spread is unknown, ask for the fewest seeds that would measure it.
    settled = np.where(np.isnan(deviation), True, shows_it | rules_it_out)
    needed = np.where(settled & (seeds > present), seeds, MOST_SEEDS).min(axis=1)
    return pd.Series(needed, rows.index)
