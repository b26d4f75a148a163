"""Whole trials of the constants of one kind: first its ladder, and then what Optuna proposes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from optuna.trial import TrialState

from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.budget import Budget
from olora_ray.search.constants import carried, constant_runs
from olora_ray.search.contest import LADDER_RUNGS
from olora_ray.search.problem import (
    Executor,
    Pending,
    Problem,
    TrialResult,
    accept_as_they_end,
    is_complete,
)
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

    def try_more(self, count: int, beside: Mapping[Pending, Problem] | None = None) -> None:
        """Try up to `count` new constants: the ladder's, and then those that TPE proposes.

        Args:
            beside: trials under way, which are accepted as they end, with the first constants.
        """
        submitted = dict(beside or {})
        while True:
            batch = list(islice(self._new(), min(max(count, 0), CONSTANTS_AT_ONCE)))
            futures = {self._executor.submit(runs): point for point, runs in batch}
            accept_as_they_end(self._executor, submitted | dict.fromkeys(futures, self._problem))
            if not batch:
                return
            self._budget.pay(future.result() for future in futures)
            self._history += [self._observe(p, future.result()) for future, p in futures.items()]
            submitted, count = {}, count - len(batch)

    def _new(self) -> Iterator[tuple[Point, list[Run]]]:
        """Yield new constants, all of which the budget can pay for together."""
        problem, kind, known = self._problem, self._kind, self._known()
        chosen: list[list[Run]] = []
        for point in self._points():
            runs = constant_runs(problem, kind.settings(point), problem.next_number + len(chosen))
            if self._last_stage(runs) not in known and self._left([*chosen, runs]) >= 0:
                known.add(self._last_stage(runs))
                chosen.append(runs)
                yield point, runs

    def _points(self) -> Iterator[Point]:
        """Yield the ladder, Optuna's proposals, and last a point that every budget pays for."""
        kind, history = self._kind, self._history
        ladder, dimensions, start = kind.ladder(), kind.dimensions(tied=True), {}
        # Siblings try the other settings for less, so those stay as in the best trial.
        if kind.is_free and (whole_run := kind.whole_run_dimensions()):
            best = max(history, key=lambda seen: seen.values or (), default=None)
            ladder, dimensions, start = (
                ladder[:LADDER_RUNGS],
                whole_run,
                best.point if best else ladder[0],
            )
            history = [
                replace(o, point={n: o.point[n] for n in o.point.keys() & whole_run})
                for o in history
            ]
        yield from ladder
        drawn = proposals(dimensions, history, self._problem.seed_for("constants", len(history)))
        yield from (start | point for point in islice(drawn, _MAX_DRAWS))
        yield {}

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
