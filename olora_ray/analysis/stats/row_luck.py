"""How far an estimate would move if other rows had been scored.

All runs are scored on the same rows, so their luck does not average out over seeds. An estimate is
a weighted sum of cells, and a cell is a mean over rows. So each row adds a known amount to the
estimate, and the variance of those amounts within each task gives that of the estimate.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from olora_ray.analysis.results import CELL, RowScores
from olora_ray.analysis.stats.intervals import ROW_LUCK

TERM = ["estimate", "unit", *CELL, "weight"]
"""The columns of a table of terms. An estimate is the mean of its independent units, and a unit is
the sum of its terms: `weight` times the accuracy of a cell."""

Reader = Callable[[pd.DataFrame], RowScores]
"""Returns the scores of each row of some cells, as `Results.row_scores` does."""

_SUMS_AT_ONCE = 256


def row_luck(terms: pd.DataFrame, read: Reader) -> pd.DataFrame:
    """Return the luck of the rows for each estimate whose cells all have their answers stored.

    Args:
        terms: the columns of `TERM`, and each cell's `eval_task`.

    Returns:
        By estimate: `rows_variance`, the `lasting_variance` that would remain of it with endless
        seeds, and its degrees of freedom, `rows_freedom`.
    """
    # One file for each estimate shows that a store has no answers, without asking for them all.
    probes = terms.drop_duplicates("estimate")
    terms = terms[terms.estimate.isin(_with_answers(probes, read(probes)).estimate)]
    scores = read(terms)
    terms = _with_answers(terms, scores)
    if terms.empty:
        return pd.DataFrame(columns=ROW_LUCK, dtype=float)
    terms = terms.assign(units=terms.groupby("estimate").unit.transform("nunique"))
    tasks = pd.concat(_of_one_task(own, scores) for _, own in terms.groupby("eval_task"))
    sums = tasks.groupby(level=0).sum()
    freedom = (sums.variance**2 / sums.uncertainty).where(sums.uncertainty > 0, np.inf)
    lasting = (sums.variance - sums.passing).clip(0, sums.variance)
    return pd.DataFrame(dict(zip(ROW_LUCK, (sums.variance, lasting, freedom), strict=True)))


def _with_answers(terms: pd.DataFrame, scores: RowScores) -> pd.DataFrame:
    """Keep the estimates whose every cell has answers, on enough rows to show a spread."""
    usable = [cell for cell, (ids, _) in scores.items() if len(ids) > 1]
    if not usable:
        return terms.iloc[:0]
    is_missing = ~pd.MultiIndex.from_frame(terms[CELL]).isin(usable)
    return terms[~terms.estimate.isin(terms.estimate[is_missing])]


def _of_one_task(terms: pd.DataFrame, scores: RowScores) -> pd.DataFrame:
    """Return what one task's rows add to each estimate's variance.

    `passing` is the part that differs from unit to unit, and so shrinks with more seeds.
    `uncertainty` is the task's term in Satterthwaite's degrees of freedom.
    """
    column, cells = pd.MultiIndex.from_frame(terms[CELL]).factorize()
    influence = _influence([scores[cell] for cell in cells])
    sizes = np.array([len(scores[cell][0]) for cell in cells])
    by_estimate = terms.assign(rows=sizes[column]).groupby("estimate")
    units, rows = by_estimate.units.first(), by_estimate.rows.min()
    variance = _sums_of_squares(terms.estimate, column, terms.weight / terms.units, influence)
    of_units = _sums_of_squares(terms.unit, column, terms.weight, influence)
    total = of_units.groupby(terms.groupby("unit").estimate.first()).sum()
    return pd.DataFrame(
        {
            "variance": variance,
            "passing": (total - units * variance) / (units * (units - 1)),
            "uncertainty": variance**2 / (rows - 1),
        }
    )


def _influence(cells: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return (cells, rows): how far each row pulls each cell's accuracy, in points.

    The squares of a cell's entries sum to its squared standard error. A row that a cell did not
    score has no pull on it, so cells may share all, some or none of their rows.
    """
    known = np.unique(np.concatenate([ids for ids, _ in cells]))
    influence = np.zeros((len(cells), len(known)))
    for line, (ids, scores) in zip(influence, cells, strict=True):
        pulls = 100 * (scores - scores.mean(dtype=float)) / np.sqrt(len(ids) * (len(ids) - 1.0))
        line[np.searchsorted(known, ids)] = pulls
    return influence


def _sums_of_squares(
    groups: "pd.Series[int]", column: np.ndarray, weights: "pd.Series[float]", influence: np.ndarray
) -> "pd.Series[float]":
    """Add up each group's weighted lines of `influence`, and return the sum of their squares."""
    line, names = pd.factorize(groups, sort=True)
    matrix = csr_array((weights.to_numpy(float), (line, column)), (len(names), len(influence)))
    blocks = (matrix[at : at + _SUMS_AT_ONCE] for at in range(0, len(names), _SUMS_AT_ONCE))
    return pd.Series(np.concatenate([((b @ influence) ** 2).sum(axis=1) for b in blocks]), names)
