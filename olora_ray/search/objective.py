"""How good a schedule is on validation rows, as a mean over the seeds and orders that it ran on."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

from olora_ray.domain.evaluation import Answers
from olora_ray.domain.ids import Spelled, spell_objective
from olora_ray.runs.run import RunResult

TIE_POINTS = 1.0
"""The most that the loss, which breaks ties in accuracy, can take off a score, in points."""
_DIGITS = 4
"""Runs that differ only by a processor's rounding tie, so that the earlier one stays the winner."""
_ONE_IN_TEN = NormalDist().inv_cdf(0.9)


@dataclass(frozen=True)
class Gain:
    """One trial's lead over another, in points."""

    mean: float
    standard_error: float

    @property
    def is_clear(self) -> bool:
        """Whether luck alone gives such a lead one time in ten at most. Anything less is a tie."""
        return self.mean > _ONE_IN_TEN * self.standard_error

    @property
    def is_beyond_luck(self) -> bool:
        """Whether the lead is larger than two standard errors."""
        return self.mean > 2 * self.standard_error


@dataclass(frozen=True)
class Objective:
    """What a search maximises."""

    pareto: bool = False
    rank_cost: float = 0.0
    """The points of accuracy that each unit of total rank costs."""

    def spelled(self) -> Spelled:
        """Return the text that stands for this objective in ids."""
        return spell_objective(self.pareto, self.rank_cost)

    def value(self, trial: Sequence[RunResult], position: int | None = None) -> float:
        """Return the mean accuracy on the tasks so far, less the tie-break and the cost of rank.

        An earlier task with no validation rows counts with minus what it is forecast to lose.
        """

        def points(result: RunResult) -> list[float]:
            scored = [
                _points(own).mean() for own in result.answers("validation", position).values()
            ]
            return scored + [-lost for lost in result.forecast_losses(position).values()]

        mean = fmean(fmean(points(result)) - self._cost(result, position) for result in trial)
        return round(mean, _DIGITS)

    def values(self, trial: Sequence[RunResult]) -> tuple[float, ...]:
        """Return what the sampler maximises: `value`, or for `pareto` learning and -forgetting."""
        if not self.pareto:
            return (self.value(trial),)
        metrics = [result.metrics("validation") for result in trial]
        learning = fmean(m["learning_accuracy"] for m in metrics) - fmean(map(self._cost, trial))
        return learning, -fmean(map(_forgetting, trial))

    def gain(self, new: Sequence[RunResult], old: Sequence[RunResult], noise: float) -> Gain:
        """Return `value(new) - value(old)`, with the standard error of the rows and of training.

        The runs are paired by their place in the lists. They share their rows, so each row's gain
        is first averaged over the pairs, and only the training noise shrinks with more of them.

        Args:
            noise: the training noise of one task in one run, in points.
        """
        by_task = defaultdict(list)
        for ours, theirs in zip(new, old, strict=True):
            before = theirs.answers("validation")
            for task, answers in ours.answers("validation").items():
                by_task[task].append(_points(answers) - _points(before[task]))
        scored = sum(map(len, by_task.values()))
        count = scored + sum(len(result.forecast_losses()) for result in new)
        variance = 2 * noise**2 * scored / count**2
        for pairs in by_task.values():
            rows, share = np.mean(pairs, axis=0), len(pairs) / count
            variance += share**2 * rows.var(ddof=1) / len(rows) if len(rows) > 1 else math.inf
        return Gain(self.value(new) - self.value(old), math.sqrt(variance))

    def _cost(self, result: RunResult, position: int | None = None) -> float:
        return self.rank_cost * sum(result.run.settings.rank[: position or result.position])


def _forgetting(result: RunResult) -> float:
    """Return a run's forgetting on validation, with the forecast for tasks that have no rows."""
    lost = result.forecast_losses()
    scored = replace(result, earlier=tuple(task for task in result.earlier if task not in lost))
    count = len(scored.earlier) + len(result.run.order) - 1
    measured = count * scored.metrics("validation")["forgetting"] if count else 0.0
    return (measured + sum(lost.values())) / (count + len(lost))


def _points(answers: Answers) -> NDArray[np.float64]:
    """Score each row from 0 to 100, and take off up to `TIE_POINTS` for its loss."""
    loss = np.nan_to_num(answers.loss.astype(np.float64), nan=np.inf)
    return np.asarray(100.0 * answers.scores - TIE_POINTS * (1 - 1 / (1 + loss)))
