"""How good a schedule is on validation rows, as a mean over the seeds and orders that it ran on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from olora_ray.domain.evaluation import Answers
from olora_ray.domain.ids import Spelled, spell_objective
from olora_ray.runs.run import RunResult

TIE_POINTS = 1.0
"""The most that the loss, which breaks ties in accuracy, can take off a score, in points."""


@dataclass(frozen=True)
class Gain:
    """One trial's lead over another, in points."""

    mean: float
    standard_error: float
    """The standard error that `mean` will have once all tasks are scored."""
    leeway: float = 0.0
    """The standard deviation of what the tasks that are not yet scored may add to `mean`."""

    @property
    def may_become_clear(self) -> bool:
        """Whether scoring the remaining tasks could still make this a clear lead."""
        return self.mean + self.leeway > self.standard_error

    @property
    def is_clear(self) -> bool:
        """Whether the lead is larger than its standard error."""
        return self.mean > self.standard_error

    @property
    def is_clear_loss(self) -> bool:
        """Whether the trial is behind by more than the standard error."""
        return -self.mean > self.standard_error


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
        """Return the mean accuracy on the tasks so far, less the tie-break and the cost of rank."""
        return fmean(
            fmean(
                _points(answers).mean()
                for answers in result.answers("validation", position).values()
            )
            - self._cost(result, position)
            for result in trial
        )

    def accuracy(self, trial: Sequence[RunResult]) -> float:
        """Return `value` without the tie-break."""
        return fmean(result.accuracy("validation") - self._cost(result) for result in trial)

    def values(self, trial: Sequence[RunResult]) -> tuple[float, ...]:
        """Return what the sampler maximises: `value`, or for `pareto` learning and -forgetting."""
        if not self.pareto:
            return (self.value(trial),)
        metrics = [result.metrics("validation") for result in trial]
        learning = fmean(m["learning_accuracy"] for m in metrics) - fmean(map(self._cost, trial))
        return learning, -fmean(m["forgetting"] for m in metrics)

    def gain(self, new: Sequence[RunResult], old: Sequence[RunResult]) -> Gain:
        """Return `value(new) - value(old)`, with a standard error from the rows that both answered.

        `old` may have learned more tasks, and is compared at the position that `new` has reached.
        The seeds of a search share their rows, so each row's gain is first averaged over the seeds.
        If `new` was scored on only some of the old tasks, their mean stands for all of them.
        """
        position = new[0].position
        pairs = [
            (a.answers("validation"), b.answers("validation", position))
            for a, b in zip(new, old, strict=True)
        ]
        by_task = [
            np.mean([_points(a[task]) - _points(b[task]) for a, b in pairs], axis=0)
            for task in new[0].run.order.tasks
            if task in pairs[0][0]
        ]
        variances = [r.var(ddof=1) / len(r) if len(r) > 1 else math.inf for r in by_task]
        if len(by_task) == position:
            mean = self.value(new) - self.value(old, position)
            return Gain(mean, math.sqrt(sum(variances)) / position)
        weight = (position - 1) / (len(by_task) - 1)
        total = by_task[-1].mean() + weight * sum(rows.mean() for rows in by_task[:-1])
        cost = fmean(self._cost(a) - self._cost(b, position) for a, b in zip(new, old, strict=True))
        old_variance = weight * sum(variances[:-1])
        return Gain(
            float(total) / position - cost,
            math.sqrt(variances[-1] + old_variance) / position,
            math.sqrt((weight - 1) * old_variance) / position,
        )

    def _cost(self, result: RunResult, position: int | None = None) -> float:
        return self.rank_cost * sum(result.run.settings.rank[: position or result.position])


def _points(answers: Answers) -> NDArray[np.float64]:
    """Score each row from 0 to 100, and take off up to `TIE_POINTS` for its loss."""
    loss = np.nan_to_num(answers.loss.astype(np.float64), nan=np.inf)
    return np.asarray(100.0 * answers.scores - TIE_POINTS * (1 - 1 / (1 + loss)))
