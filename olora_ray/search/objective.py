"""How good a schedule is, on validation rows. A schedule may have been run on several streams."""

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
"""The most that the loss can count, in points of accuracy."""


@dataclass(frozen=True)
class Gain:
    """One trial's lead over another, in points."""

    mean: float
    standard_error: float
    """What it will be once all tasks are scored."""
    leeway: float = 0.0
    """The standard deviation of what the tasks that are not yet scored may add to `mean`."""

    @property
    def may_become_clear(self) -> bool:
        return self.mean + self.leeway > self.standard_error

    @property
    def is_clear(self) -> bool:
        return self.mean > self.standard_error

    @property
    def is_clear_loss(self) -> bool:
        return -self.mean > self.standard_error


@dataclass(frozen=True)
class Objective:
    """What a search maximises."""

    pareto: bool = False
    rank_cost: float = 0.0
    """Points of accuracy for each unit of total rank."""

    def spelled(self) -> Spelled:
        return spell_objective(self.pareto, self.rank_cost)

    def value(self, outcomes: Sequence[RunResult], position: int | None = None) -> float:
        """Mean accuracy over the tasks seen, less the tie-break and the cost of rank."""
        return fmean(
            fmean(_points(answers).mean() for answers in o.answers("validation", position).values())
            - self._cost(o, position)
            for o in outcomes
        )

    def accuracy(self, outcomes: Sequence[RunResult]) -> float:
        """`value` without the tie-break."""
        return fmean(o.accuracy("validation") - self._cost(o) for o in outcomes)

    def values(self, outcomes: Sequence[RunResult]) -> tuple[float, ...]:
        """What the sampler maximises."""
        if not self.pareto:
            return (self.value(outcomes),)
        metrics = [outcome.metrics("validation") for outcome in outcomes]
        learning = fmean(m["learning_accuracy"] for m in metrics) - fmean(map(self._cost, outcomes))
        return learning, -fmean(m["forgetting"] for m in metrics)

    def gain(self, new: Sequence[RunResult], old: Sequence[RunResult]) -> Gain:
        """`value(new) - value(old)`, with its standard error from the rows that both answered.

        `old` may have gone further, and is taken where `new` stands. The seeds of a search share
        their rows, so a row's gain is first averaged over them. If `new` is scored on a sample of
        the old tasks, that stands for them all.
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
        of_old = weight * sum(variances[:-1])
        return Gain(
            float(total) / position - cost,
            math.sqrt(variances[-1] + of_old) / position,
            math.sqrt((weight - 1) * of_old) / position,
        )

    def _cost(self, outcome: RunResult, position: int | None = None) -> float:
        return self.rank_cost * sum(outcome.run.settings.rank[: position or outcome.position])


def _points(answers: Answers) -> NDArray[np.float64]:
    loss = np.nan_to_num(answers.loss.astype(np.float64), nan=np.inf)
    return np.asarray(100.0 * answers.scores - TIE_POINTS * (1 - 1 / (1 + loss)))
