"""Whole trials of the constants of one kind: recipes, its ladder, and what Optuna proposes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from optuna.trial import TrialState

from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.budget import Budget
from olora_ray.search.constants import carried, constant_runs, ended_trial
from olora_ray.search.contest import LADDER_RUNGS
from olora_ray.search.problem import (
    Executor,
    Pending,
    Problem,
    TrialResult,
    accept_as_they_end,
    is_complete,
)
from olora_ray.search.recipes import bolder_recipes
from olora_ray.search.sampler import Observation, proposals
from olora_ray.search.space.ranges import Point
from olora_ray.search.space.space import Space

CONSTANTS_AT_ONCE = 4
"""How many constants are proposed at once. Fixed, so that results do not depend on the hardware."""
_MAX_DRAWS = 30


class ConstantTrials:
    """Tries the constants of one kind on the first order, as far as the budget goes."""

    def __init__(self, problem: Problem, executor: Executor, budget: Budget, kind: Space) -> None:
        self._problem, self._executor, self._budget, self._kind = problem, executor, budget, kind
        self._history: list[Observation] = []
        self._recipe: Point = {}

    def affords(self, settings: Settings, reserve: float) -> bool:
        """Tell whether a constant leaves `reserve` passes, even if it goes on to all the orders."""
        return self._left([constant_runs(self._problem, settings)]) >= reserve

    def try_one(self, settings: Settings | None, reserve: float) -> bool:
        """Try a constant, if it is new and leaves `reserve` passes. Returns whether it ran."""
        if settings is None:
            return False
        runs = constant_runs(self._problem, settings)
        if self._last_stage(runs) in self._known() or not self.affords(settings, reserve):
            return False
        self._budget.pay(self._problem.try_all(self._executor, [runs]))
        return True

    def choose_recipe(self, beside: Mapping[Pending, Problem]) -> None:
        """Try the first strength with each recipe. The other strengths then get the best one."""
        first, recipes = self._kind.ladder()[0], [{}, *bolder_recipes(self._kind)]
        if raced := ended_trial(self._problem, self._executor, self._kind.settings(first)):
            self._history.append(self._observe(first, raced))
        self._try_together(self._new(first | recipe for recipe in recipes), beside)
        best = self._best_point(default=first)
        self._recipe = next(recipe for recipe in recipes if first | recipe == best)

    def try_more(self, count: int, beside: Mapping[Pending, Problem] | None = None) -> None:
        """Try up to `count` new constants: the ladder's, and then those that TPE proposes.

        Args:
            beside: trials under way, which are accepted as they end, with the first constants.
        """
        while True:
            batch = islice(self._new(self._points()), min(max(count, 0), CONSTANTS_AT_ONCE))
            if not (tried := self._try_together(batch, beside or {})):
                return
            beside, count = None, count - tried

    def _try_together(
        self, batch: Iterable[tuple[Point, list[Run]]], beside: Mapping[Pending, Problem]
    ) -> int:
        """Train constants side by side, and return how many they were."""
        futures = {self._executor.submit(runs): point for point, runs in list(batch)}
        accept_as_they_end(self._executor, {**beside, **dict.fromkeys(futures, self._problem)})
        self._budget.pay(future.result() for future in futures)
        self._history += [self._observe(p, future.result()) for future, p in futures.items()]
        return len(futures)

    def _new(self, points: Iterable[Point]) -> Iterator[tuple[Point, list[Run]]]:
        """Yield the new constants among the points, as far as the budget pays for all together."""
        problem, kind, known = self._problem, self._kind, self._known()
        chosen: list[list[Run]] = []
        for point in points:
            runs = constant_runs(problem, kind.settings(point), problem.next_number + len(chosen))
            if self._last_stage(runs) not in known and self._left([*chosen, runs]) >= 0:
                known.add(self._last_stage(runs))
                chosen.append(runs)
                yield point, runs

    def _points(self) -> Iterator[Point]:
        """Yield the ladder, Optuna's proposals, and last a point that every budget pays for."""
        kind, history = self._kind, self._history
        ladder = [rung | self._recipe for rung in kind.ladder()]
        dimensions, start = kind.dimensions(tied=True), {}
        # Siblings try the other settings for less, so those stay as in the best trial.
        if kind.is_free and (whole_run := kind.whole_run_dimensions()):
            ladder, dimensions = ladder[:LADDER_RUNGS], whole_run
            if any(self._new(ladder)):  # The best trial is not known until the ladder has ended.
                yield from ladder
                return
            start = self._best_point(default=ladder[0])
            history = [
                replace(o, point={n: o.point[n] for n in o.point.keys() & whole_run})
                for o in history
            ]
        yield from ladder
        drawn = proposals(dimensions, history, self._problem.seed_for("constants", len(history)))
        yield from (start | point for point in islice(drawn, _MAX_DRAWS))
        yield {}

    def _best_point(self, default: Point) -> Point:
        best = max(self._history, key=lambda seen: seen.values or (), default=None)
        return best.point if best else default

    def _left(self, trials: Sequence[list[Run]]) -> float:
        """Return the passes left after these trials, if the dearest goes on to all the orders."""
        problem, own = self._problem, list(chain.from_iterable(trials))

        def elsewhere(settings: Settings) -> list[Run]:
            schedules = ((other, carried(problem, other, settings)) for other in problem.others)
            return [run for other, there in schedules for run in constant_runs(other, there)]

        return min(self._budget.left(own + elsewhere(runs[0].settings)) for runs in trials)

    def _known(self) -> set[str]:
        problem = self._problem
        trials = [[result.run for result in trial] for trial in problem.ended]
        if problem.space.contains(problem.published[problem.order]):
            trials.append(problem.baseline_runs())
        return set(map(self._last_stage, trials))

    def _last_stage(self, runs: Sequence[Run]) -> str:
        return self._executor.stage_ids(runs[0])[-1]

    def _observe(self, point: Point, trial: TrialResult) -> Observation:
        if is_complete(trial):
            return Observation(point, TrialState.COMPLETE, self._problem.objective.values(trial))
        return Observation(point, TrialState.PRUNED)
