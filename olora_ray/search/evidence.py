"""What every stage so far says about the settings of single tasks.

A run's final accuracy, summed over its tasks, is the sum of what its stages did: each learned its
own task, and changed the older ones. So every stage of every run is one measurement of one task's
settings. The measurements of all tasks and orders go into one model, which only decides what is
worth training next. It never decides the winner.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from olora_ray.domain.evaluation import Answers
from olora_ray.runs.run import RunResult
from olora_ray.runs.settings import Settings
from olora_ray.search.objective import Gain
from olora_ray.search.problem import Executor, Problem, TrialResult
from olora_ray.search.regression import Floats, Inputs, Regression, Sizes
from olora_ray.search.space.ranges import Choice
from olora_ray.search.space.space import Space, value_at

Change = Mapping[str, Any]
"""New values for some settings, at one task."""

_LEARNING = Sizes(level=30.0, shared=4.0, own=2.0, noise=4.0)
_ON_OLD_TASKS = Sizes(level=1.0, shared=0.7, own=0.35, noise=1.5)
_MOST_STAGES = 2000
"""The model reads only so many of the latest stages, since its cost grows with their cube."""


@dataclass(frozen=True, eq=False)
class Place:
    """One position of one order."""

    problem: Problem
    space: Space
    """The kind that is searched, as it is laid on this order."""
    position: int
    idle: frozenset[str]
    """The constraint's strength, where it cannot act, as on a first task."""

    @property
    def task(self) -> str:
        return self.problem.order.tasks[self.position - 1]

    @property
    def old_tasks(self) -> int:
        return self.problem.earlier_tasks + self.position - 1


class Option(NamedTuple):
    """A stage that could be trained: that of a schedule at one place, with a change."""

    place: Place
    settings: Settings
    change: Change


@dataclass(frozen=True)
class _Measurement:
    place: Place
    units: list[float]
    learned: float
    """The points on the stage's own task."""
    on_old_tasks: float | None
    """The change in the old tasks' points, summed. None unless all of them were scored."""


class Evidence:
    """Collects the stages of one kind, from all the orders of a search."""

    def __init__(self, places: Sequence[Place], executor: Executor) -> None:
        self._places, self._executor = places, executor
        self._keys = list(dict.fromkeys(key for place in places for key in place.space.searched))
        self._tasks = list(dict.fromkeys(place.task for place in places))
        self._stages: dict[str, _Measurement] = {}
        self._turning_losses: dict[str, float] = {}
        self._fitted: list[tuple[Regression, bool]] = []

    def add(self, trials: Iterable[TrialResult]) -> None:
        """Take in the stages of these trials, as far as they lie in the space."""
        for result in (result for trial in trials for result in trial):
            own = [place for place in self._places if place.problem.order == result.run.order]
            if not own[0].space.contains(result.run.settings):
                continue
            ids = self._executor.stage_ids(result.run)[-(result.run.until or len(own)) :]
            for place, stage_id in zip(own[: result.position], ids, strict=False):
                known = self._stages.get(stage_id)
                if known is None or (known.on_old_tasks is None and place.old_tasks):
                    self._stages[stage_id] = self._measure(place, result)
                    self._fitted = []

    def measured_gain(self, place: Place, new: TrialResult, old: TrialResult) -> float:
        """Return how many more points one trial's stage at a place added than the other's."""

        def added(result: RunResult) -> float:
            stage = self._measure(place, result)
            cost = _rank_cost(place, result.run.settings, {})
            return stage.learned + (stage.on_old_tasks or 0.0) - cost

        return fmean(map(added, new)) - fmean(map(added, old))

    def expected(self, options: Sequence[Option]) -> Floats:
        """Return the points that each stage is expected to add to the sum over the tasks."""
        stages = [(option.place, self._units(*option)) for option in options]
        points = sum(model.mean(self._inputs(stages, old)) for model, old in self._models())
        return np.asarray(points - np.array([_rank_cost(*option) for option in options]))

    def gains(self, options: Sequence[Option], over: Option) -> list[Gain]:
        """Predict by how many points each stage beats the stage `over`."""
        usual, *means = self.expected([over, *options])
        errors = self._errors([over, *options], np.c_[-np.ones(len(means)), np.eye(len(means))])
        return [Gain(mean - usual, error) for mean, error in zip(means, errors, strict=True)]

    def total_gain(self, options: Sequence[Option]) -> Gain:
        """Predict what the changes of some stages add together."""
        both = [*options, *(option._replace(change={}) for option in options)]
        signs = np.repeat([[1.0, -1.0]], len(options), axis=1)
        return Gain(float(signs[0] @ self.expected(both)), float(self._errors(both, signs)[0]))

    def _errors(self, options: Sequence[Option], sums: Floats) -> Floats:
        stages = [(option.place, self._units(*option)) for option in options]
        return np.sqrt(
            sum(model.variance(self._inputs(stages, old), sums) for model, old in self._models())
        )

    def _models(self) -> list[tuple[Regression, bool]]:
        """Return the model of learning and that of the old tasks, each with whether it is that."""
        if self._fitted:
            return self._fitted
        spans = [
            next(span for p in self._places if (span := p.space.range_at(key, p.position)))
            for key in self._keys
        ]
        ordered = [not isinstance(span, Choice) or span.ordered for span in spans]
        stages = list(self._stages.values())[-_MOST_STAGES:]
        learned = np.array([stage.learned for stage in stages])
        seen = self._inputs([(stage.place, stage.units) for stage in stages], False)
        self._fitted = [(Regression(seen, learned - learned.mean(), ordered, _LEARNING), False)]
        if stages := [stage for stage in stages if stage.on_old_tasks is not None]:
            changed = np.array([stage.on_old_tasks for stage in stages])
            seen = self._inputs([(stage.place, stage.units) for stage in stages], True)
            self._fitted.append((Regression(seen, changed, ordered, _ON_OLD_TASKS), True))
        return self._fitted

    def _inputs(self, stages: Sequence[tuple[Place, list[float]]], on_old_tasks: bool) -> Inputs:
        return Inputs(
            tasks=np.array([self._tasks.index(place.task) for place, _ in stages]),
            units=np.array([units for _, units in stages]),
            scale=np.array([float(p.old_tasks) if on_old_tasks else 1.0 for p, _ in stages]),
        )

    def _units(self, place: Place, settings: Settings, change: Change) -> list[float]:
        units = []
        for key in self._keys:
            span = place.space.range_at(key, place.position)
            value = change[key] if key in change else value_at(settings, key, place.position)
            units.append(span.unit(value) or 0.0 if span and key not in place.idle else 0.0)
        return units

    def _measure(self, place: Place, result: RunResult) -> _Measurement:
        position, on_old_tasks = place.position, None
        after = result.answers("validation", position)
        before = result.answers("validation", position - 1)
        lost, lost_before = (result.forecast_losses(at) for at in (position, position - 1))
        old = place.old_tasks
        if old and len(before) + 1 == len(after) == old + 1 - len(lost):
            changes = (self._points(t, after[t]) - self._points(t, before[t]) for t in before)
            on_old_tasks = sum(changes) - sum(lost.values()) + sum(lost_before.values())
        units = self._units(place, result.run.settings, {})
        learned = self._points(place.task, after[place.task])
        return _Measurement(place, units, learned, on_old_tasks)

    def _points(self, task: str, answers: Answers) -> float:
        """Score a task from 0 to 100, half by its accuracy and half by its steadier loss.

        By its loss, a row scores 1/2 at the loss where the task's answers turned from right to
        wrong when it was first seen.
        """
        loss = np.nan_to_num(answers.loss.astype(np.float64), nan=1e6, posinf=1e6)
        if task not in self._turning_losses:
            share = np.clip(answers.scores.mean(), 0.1, 0.9)
            self._turning_losses[task] = max(float(np.quantile(loss, share)), 0.05)
        return (
            answers.accuracy + 100 * float(np.mean(0.5 ** (loss / self._turning_losses[task])))
        ) / 2


def _rank_cost(place: Place, settings: Settings, change: Change) -> float:
    """Return the cost of a stage's rank, in points that are summed over the order's tasks."""
    rank: int = change.get("rank", settings.rank[place.position - 1])
    return (
        place.problem.objective.rank_cost
        * rank
        * (len(place.problem.order) + place.problem.earlier_tasks)
    )
