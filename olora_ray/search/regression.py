"""Gaussian process regression of a stage's outcome on its settings, pooled over tasks.

    outcome = the task's own level
              + Σ over settings of (an effect that all tasks share + an effect of this task alone)
              + an effect of all settings together, which all tasks share
              + noise

The size of each part is chosen by its marginal likelihood (Rasmussen and Williams, Gaussian
Processes for Machine Learning, 2006). So if the tasks respond alike, their own effects shrink to
nothing, and what is left of their differences counts as noise.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

Floats = NDArray[np.float64]

_REACH = 0.35
"""Values that are this far apart, as a share of their range, begin to have unrelated effects."""
_MOST_DOUBLINGS = 4
"""How often the size of a part may be doubled or halved, from its usual size."""
_DOUBT = 1.5
"""The standard deviation, in doublings, of the prior on those sizes."""
_MOST_TO_SIZE = 300
"""The sizes are chosen on this many stages at most, since each try costs a factorisation."""


@dataclass(frozen=True)
class Inputs:
    """What some stages were, or would be, trained with."""

    tasks: NDArray[np.int64]
    """(stages): a number for each task."""
    units: Floats
    """(stages, settings): where each value lies in its range, from 0 to 1."""
    scale: Floats
    """(stages): a known factor on all effects, such as the number of tasks that can be harmed."""

    def __getitem__(self, rows: NDArray[np.int64]) -> "Inputs":
        return Inputs(self.tasks[rows], self.units[rows], self.scale[rows])


@dataclass(frozen=True)
class Sizes:
    """The usual standard deviation of each part, before any stage has been seen."""

    level: float
    shared: float
    own: float
    noise: float


class Regression:
    """The posterior of one outcome, given some stages."""

    def __init__(
        self, seen: Inputs, outcomes: Floats, ordered: Sequence[bool], usual: Sizes
    ) -> None:
        """Fit the model. `ordered` says for each setting whether near values are alike."""
        self._seen, self._ordered = seen, ordered
        count = len(ordered)
        sizes = [usual.level, usual.level, *[usual.shared, usual.own] * count, usual.shared]
        self._variances = _likeliest(self._sizing_problem(outcomes), [*sizes, usual.noise])
        covariance = self._covariance(seen, seen) + np.diag(self._variances[-1] * seen.scale)
        self._factor = cho_factor(covariance)
        self._weights = cho_solve(self._factor, outcomes)

    def mean(self, at: Inputs) -> Floats:
        """Return the expected outcome of each stage."""
        return np.asarray(self._covariance(at, self._seen) @ self._weights)

    def variance(self, at: Inputs, sums: Floats) -> Floats:
        """Return the variance of weighted sums of outcomes. `sums` is (sums, stages)."""
        known = sums @ self._covariance(at, self._seen)
        before = ((sums @ self._covariance(at, at)) * sums).sum(axis=1)
        explained = (known * cho_solve(self._factor, known.T).T).sum(axis=1)
        return np.asarray(np.maximum(before - explained, 0))

    def _covariance(self, a: Inputs, b: Inputs) -> Floats:
        parts = zip(self._variances[:-1], self._parts(a, b), strict=True)
        return np.asarray(sum(variance * part for variance, part in parts))

    def _parts(self, a: Inputs, b: Inputs) -> Iterator[Floats]:
        """Yield the covariance that each part but the noise gives, at a size of 1."""
        scale = np.outer(a.scale, b.scale)
        own = scale * (a.tasks[:, None] == b.tasks)
        yield from (scale, own)
        together = scale
        for column, is_ordered in enumerate(self._ordered):
            gaps = a.units[:, column, None] - b.units[:, column]
            alike = np.exp(-0.5 * (gaps / _REACH) ** 2) if is_ordered else 1.0 * (gaps == 0)
            together = together * (1 + alike) / 2
            yield from (alike * scale, alike * own)
        yield together

    def _sizing_problem(self, outcomes: Floats) -> tuple[Floats, Floats]:
        # Whole tasks are kept, since a task's own effects show only between its own stages.
        rows = np.argsort(self._seen.tasks, kind="stable")[:_MOST_TO_SIZE]
        some = self._seen[rows]
        return np.stack([*self._parts(some, some), np.diag(some.scale)]), outcomes[rows]


def _likeliest(problem: tuple[Floats, Floats], usual: Sequence[float]) -> Floats:
    """Choose each part's variance in turn, on a grid, which keeps rounding out of the result."""
    parts, outcomes = problem
    doublings = np.zeros(len(usual))

    def variances() -> Floats:
        return np.asarray((np.array(usual) * 2.0**doublings) ** 2)

    def surprise() -> float:
        factor = cho_factor(np.tensordot(variances(), parts, 1), check_finite=False)
        misfit = outcomes @ cho_solve(factor, outcomes, check_finite=False)
        prior = np.square(doublings / _DOUBT).sum()
        return float((misfit + prior) / 2 + np.log(np.diag(factor[0])).sum())

    least, has_moved = surprise(), True
    while has_moved:
        has_moved = False
        for part in reversed(range(len(usual))):
            for step in (0.5, -0.5):
                doublings[part] += step
                if abs(doublings[part]) <= _MOST_DOUBLINGS and (tried := surprise()) < least:
                    least, has_moved = tried, True
                    break
                doublings[part] -= step
    return variances()
