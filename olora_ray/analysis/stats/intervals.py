"""Intervals that count the luck of seeds and of rows, and the verdicts that they support."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit

HIGHER, LOWER = "higher", "lower"
TOO_FEW, TOO_FEW_ROWS = "too few seeds to say", "too few rows to say"
DESCRIPTIVE, SAME = "one seed: descriptive only", "the same runs"
OPEN = (TOO_FEW, TOO_FEW_ROWS, DESCRIPTIVE)
"""The verdicts that more seeds or rows could replace."""
SMALL = "no difference above"
"""The start of a verdict, which the margin completes."""
SEEDS_ALONE, SEEDS_AND_ROWS = "seeds", "seeds and rows"
"""The values of the column `covers`: whose luck an interval counts."""
MOST_SEEDS = 1000
"""The highest value of `seeds_needed`."""
INDEPENDENT_UNIT = ["first_task", "seed"]
"""Two differences are independent if they differ in one of these columns. Orders that start with
the same task share stages, so they count once."""
ROW_LUCK = ["rows_variance", "lasting_variance", "rows_freedom"]
"""The columns that `row_luck.row_luck` returns."""

RowLuck = Callable[[pd.DataFrame], pd.DataFrame]
"""Measures `ROW_LUCK` for each `estimate` of some observations, where their answers are stored.
An observation makes up the `share` of its independent `unit`."""

_ALPHA, _POWER = 0.05, 0.8
# Adding seeds until an interval is narrow favours seeds that agree by luck, so that a 95%
# t-interval covers as seldom as 90 times in 100. A 98% one still covers 95.
_ADAPTIVE_ALPHA = 0.02
# Equal means can differ in their last bits. A smaller standard deviation than this is a tie.
_ROUNDING = 1e-9
# Scores are coarse, so seeds can tie by luck. They are then taken to spread by this share of the
# range, which is 2 points of accuracy.
_SPREAD_OF_TIES = 0.02
_FEASIBLE_SEEDS = 100
"""Where a verdict would take more seeds than this, more rows are considered in their place."""
_ROW_FACTORS = np.array([2, 4, 8, 16, 32, 64])


class Interval(NamedTuple):
    """A mean difference with its 95% interval. Where there is none, the ends are NaN."""

    mean: float
    low: float
    high: float
    pairs: int


class _Error(NamedTuple):
    """The variance of a mean that comes from seeds and from rows, with their degrees of freedom."""

    seeds: Any
    seeds_freedom: Any
    rows: Any = 0.0
    rows_freedom: Any = np.inf

    @property
    def freedom(self) -> Any:
        """The degrees of freedom of both together (Satterthwaite, 1946)."""
        parts = self.seeds**2 / self.seeds_freedom + self.rows**2 / self.rows_freedom
        return (self.seeds + self.rows) ** 2 / parts

    def half_width(self, alpha: Any) -> Any:
        """Return how far the interval reaches to each side.

        With few seeds, Satterthwaite's interval can be narrower than that of the seeds alone, and
        then covers too seldom. So the wider of the two counts.
        """
        alone = stdtrit(self.seeds_freedom, 1 - alpha / 2) * self.seeds**0.5
        if not np.any(self.rows):
            return alone
        both = stdtrit(self.freedom, 1 - alpha / 2) * (self.seeds + self.rows) ** 0.5
        return np.maximum(alone, both)

    def p(self, size: Any) -> Any:
        """Return the `alpha` at which the interval of a mean of this size just reaches 0."""
        alone = stdtr(self.seeds_freedom, -size / self.seeds**0.5)
        return 2 * np.maximum(alone, stdtr(self.freedom, -size / (self.seeds + self.rows) ** 0.5))


def paired_interval(differences: Sequence[float]) -> Interval:
    """Return the 95% t-interval of independent differences. Missing ones (NaN) are left out."""
    values = pd.Series(differences, dtype=float)
    mean, count = values.mean(), values.count()
    variance = _spread(values.std(), count, limit=100) ** 2 / max(count, 1)
    half = float(_Error(variance, count - 1).half_width(_ALPHA))
    return Interval(mean, mean - half, mean + half, count)


def estimates(
    rows: pd.DataFrame,
    keys: list[str],
    value: str,
    limit: float = 100,
    luck: RowLuck | None = None,
) -> pd.DataFrame:
    """Return the mean of `value` for each group of `keys`, with its interval, cut at ±`limit`.

    The rows of one `INDEPENDENT_UNIT` share their history, so their mean counts as one observation.
    `rows` may have two further columns. `same` says that both sides of a pair are the very same
    stages, and `adaptive` that `--confirm auto` chose the number of seeds.

    Args:
        luck: measures the luck of the scored rows. Without it, an interval covers seeds alone.
    """
    rows = rows.dropna(subset=value)
    defaults = {"first_task": "", "same": False, "adaptive": False}
    rows = rows.assign(**{name: rows.get(name, value) for name, value in defaults.items()})
    by_unit = rows.groupby([*keys, *INDEPENDENT_UNIT], dropna=False, as_index=False)
    units = by_unit.agg(value=(value, "mean"), same=("same", "all"), adaptive=("adaptive", "any"))
    by_estimate = units.groupby(keys, dropna=False, as_index=False)
    table = by_estimate.agg(
        **{value: ("value", "mean")},
        deviation=("value", "std"),
        independent=("value", "size"),
        seeds=("seed", "nunique"),
        same=("same", "all"),
        adaptive=("adaptive", "any"),
    )
    table["deviation"] = _spread(table.deviation, table.independent, limit)
    measured = pd.DataFrame(columns=ROW_LUCK, dtype=float)
    has_interval = table.deviation.notna() & ~table.same
    if luck and has_interval.any():
        unit = by_unit.ngroup().to_numpy()
        estimate = by_estimate.ngroup().to_numpy()[unit]
        rows = rows.assign(estimate=estimate, unit=unit, share=1 / np.bincount(unit)[unit])
        measured = luck(rows[has_interval.to_numpy()[estimate]])
    table = table.join(measured)
    covers = pd.Series(SEEDS_ALONE, table.index, "str").mask(table.rows_freedom > 0, SEEDS_AND_ROWS)
    table = table.fillna({"rows_variance": 0.0, "lasting_variance": 0.0, "rows_freedom": np.inf})

    alpha = np.where(table.pop("adaptive"), _ADAPTIVE_ALPHA, _ALPHA)
    mean, count = table[value].astype(float), table.independent
    error = _Error(table.deviation**2 / count, count - 1, table.rows_variance, table.rows_freedom)
    half = error.half_width(alpha).mask(table.same, 0.0)
    reach = np.maximum(mean.abs(), limit)
    return table.assign(
        low=np.maximum(mean - half, -reach),
        high=np.minimum(mean + half, reach),
        seeds=table.seeds.clip(lower=1),
        p=(error.p(mean.abs()) * _ALPHA / alpha).mask(table.same),
        covers=covers.where(has_interval),
    )


def stopping(table: pd.DataFrame, margin: float) -> pd.DataFrame:
    """Say for each row of `estimates` whether `--confirm auto` may stop adding seeds.

    Returns:
        `is_precise`: the interval reaches at most `margin` to each side. `needs_rows`: the seeds'
        share of it is that narrow, but the rows would keep it wider with any number of seeds.
    """
    seeds = table.deviation**2 / table.independent, table.independent - 1
    both = _Error(*seeds, table.rows_variance, table.rows_freedom).half_width(_ADAPTIVE_ALPHA)
    floor = stdtrit(table.rows_freedom, 1 - _ADAPTIVE_ALPHA / 2) * table.lasting_variance**0.5
    needs_rows = (_Error(*seeds).half_width(_ADAPTIVE_ALPHA) <= margin) & (floor > margin)
    return pd.DataFrame({"is_precise": both <= margin, "needs_rows": needs_rows})


def with_verdicts(
    table: pd.DataFrame, value: str, family: list[str], margin: float, weights: ArrayLike = 1.0
) -> pd.DataFrame:
    """Add `verdict`, `seeds_needed` and `rows_factor` to `estimates`, and correct their `p`.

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
    open_rows = table.assign(level=level, size=table[value].abs())[verdict.isin(OPEN)]
    needs = _needs(open_rows, margin).reindex(table.index).astype("Int64")
    table = table.assign(verdict=verdict.mask(needs.rows_factor.notna(), TOO_FEW_ROWS), p=p)
    return table.join(needs).drop(columns=["weight", "deviation", "independent", "same", *ROW_LUCK])


def over_seeds(
    rows: pd.DataFrame,
    keys: list[str],
    value: str,
    margin: float,
    limit: float = 100,
    luck: RowLuck | None = None,
) -> pd.DataFrame:
    """Return `estimates` with verdicts, corrected together for all rows of a set-up."""
    return with_verdicts(estimates(rows, keys, value, limit, luck), value, ["setup"], margin)


def _spread(deviation: ArrayLike, pairs: ArrayLike, limit: float) -> np.ndarray:
    """Return the standard deviation to compute with.

    Where all pairs tie, it is NaN for two of them and an assumed value for more.
    """
    seen = np.asarray(deviation, dtype=float)
    assumed = np.where(np.asarray(pairs) > 2, _SPREAD_OF_TIES * limit, np.nan)
    return np.where(seen > _ROUNDING, seen, assumed)


def _needs(rows: pd.DataFrame, margin: float) -> pd.DataFrame:
    """Return the seeds that would give each row a verdict, and by what factor its rows must grow.

    The factor is missing where a feasible number of seeds will do, or where no rows would.
    """
    needs = pd.DataFrame(
        {"seeds_needed": _seeds_needed(rows, margin), "rows_factor": np.nan},
        rows.index,
        dtype=float,
    )
    stuck = rows[(needs.seeds_needed > _FEASIBLE_SEEDS) & (rows.lasting_variance > 0)]
    if stuck.empty:
        return needs
    seeds = np.column_stack([_seeds_needed(stuck, margin, factor) for factor in _ROW_FACTORS])
    feasible = np.maximum(stuck.seeds.to_numpy(), _FEASIBLE_SEEDS)[:, None]
    # Take the fewest rows that bring the seeds within twice the fewest that any rows would need.
    is_enough = seeds <= np.minimum(2 * seeds[:, -1:], feasible)
    first, helps = is_enough.argmax(axis=1), is_enough.any(axis=1)
    found = np.column_stack([seeds[np.arange(len(seeds)), first], _ROW_FACTORS[first]])
    needs.loc[stuck.index[helps]] = found[helps]
    return needs


def _seeds_needed(rows: pd.DataFrame, margin: float, factor: int = 1) -> np.ndarray:
    """Return how many seeds give a verdict four times in five, at the mean and spread seen.

    Args:
        factor: how many times today's rows are scored.
    """
    names = ("size", "deviation", "level", "seeds", "independent", *ROW_LUCK)
    size, deviation, level, present, units, of_rows, lasting, rows_freedom = (
        rows[name].to_numpy(dtype=float)[:, None] for name in names
    )
    seeds = np.maximum(np.unique(np.geomspace(3, MOST_SEEDS, 60).round()), present + (factor == 1))
    growth = seeds / present
    # The part of a row's luck that differs from seed to seed shrinks with both seeds and rows.
    passing = of_rows - lasting
    today = deviation**2 / units
    error = _Error(
        np.maximum(today - passing * (1 - 1 / factor), today / factor) / growth,
        units * growth - 1,
        (lasting + passing / growth) / factor,
        rows_freedom * factor,
    )
    # Today's rows have had their luck already, so they cannot move the mean any further.
    for_power = ndtri(_POWER) * (error.seeds + (error.rows if factor > 1 else 0)) ** 0.5
    shows_it = size > error.half_width(level) + for_power
    rules_it_out = margin - size > error.half_width(_ALPHA) + for_power
    # Where the spread is unknown, ask for the fewest seeds that would measure it.
    settled = np.isnan(deviation) | shows_it | rules_it_out
    return np.asarray(np.where(settled, seeds, MOST_SEEDS).min(axis=1))
