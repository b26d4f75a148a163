"""TPE over whole schedules, pruned at task boundaries."""

from dataclasses import dataclass
from itertools import islice
from statistics import median

from optuna.trial import TrialState

from olora_ray.domain.ids import proposals_name
from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import strategy
from olora_ray.runs.run import Run
from olora_ray.search.problem import (
    Executor,
    Pending,
    Problem,
    TrialResult,
    has_no_error,
    is_complete,
)
from olora_ray.search.sampler import RANDOM_STARTS, Observation, proposals
from olora_ray.search.space.ranges import Point

MIN_RIVALS = 3
"""A trial is pruned only if so many others have reached its position."""
_MAX_DRAWS = 50


@dataclass
class Proposal:
    """A schedule that TPE has proposed, and what became of it."""

    point: Point | None
    """None for a published schedule that lies outside the space."""
    runs: list[Run]
    ended_at: int | None = None
    """Known beforehand if an earlier call has run it."""
    tried: TrialResult | None = None
    curve: tuple[float, ...] = ()


@dataclass(frozen=True)
class _PrunedAsBefore:
    """Stops a trial where an earlier session did, if it did."""

    position: int | None

    def prunes(self, trial: TrialResult) -> bool:
        return trial[0].position == self.position


@strategy("joint", parallel=lambda problem: RANDOM_STARTS)
def search(problem: Problem, executor: Executor, *, random_starts: int = RANDOM_STARTS) -> None:
    _Joint(problem, executor, random_starts).run()


class _Joint:
    """With several groups, what is proposed and pruned depends on which trial ends first. So both
    are noted in the store, and a second call follows the notes."""

    def __init__(self, problem: Problem, executor: Executor, random_starts: int) -> None:
        self.problem, self.executor, self.random_starts = problem, executor, random_starts
        self.dimensions = problem.space.dimensions()
        shared = len(problem.published) > 1
        point = None if shared else problem.space.locate(problem.published[problem.order])
        self.all = [Proposal(point, problem.baseline_runs())]
        self.name = proposals_name(
            [executor.stage_ids(run) for run in self.all[0].runs],
            problem.space.spelled_ranges(),
            problem.objective.spelled(),
            problem.match,
        )
        self.notes = (executor.read_state(self.name) or {"trials": []})["trials"]

    def run(self) -> None:
        running: dict[Pending, Proposal] = {self.executor.submit(self.all[0].runs): self.all[0]}
        while running:
            if len(running) < self.executor.width and (trial := self._next()):
                running[self._submit(trial)] = trial
                continue
            for future in self.executor.finished(running):
                self._end(running.pop(future), future.result())
            if not running and (trial := self._next()):
                running[self._submit(trial)] = trial

    def _next(self) -> Proposal | None:
        length, index = len(self.problem.order), len(self.all) - 1
        spent = sum(t.ended_at or length for t in self.all[1:])
        if spent + length > self.problem.streams * length:
            return None
        if index == len(self.notes):
            if (point := self._propose()) is None:
                return None
            self.notes.append({"point": point, "pruned_at": None, "ended": False})
            self.executor.write_state(self.name, {"trials": self.notes})
        note = self.notes[index]
        trial = Proposal(note["point"], self._runs(note["point"]), note["pruned_at"])
        self.all.append(trial)
        return trial

    def _propose(self) -> Point | None:
        """A schedule that no trial has had, or None if the space seems to hold no more."""
        history = [self._observe(t.point, t) for t in self.all if t.point is not None]
        known = {self.executor.stage_ids(trial.runs[0])[-1] for trial in self.all}
        objectives = 2 if self.problem.objective.pareto else 1
        seed = self.problem.seed_for("joint", len(self.all))
        # Where TPE keeps to what has been tried, random draws look for the rest.
        for starts in (self.random_starts, 10**9):
            drawn = proposals(self.dimensions, history, seed, objectives, starts)
            for point in islice(drawn, _MAX_DRAWS):
                if self.executor.stage_ids(self._runs(point)[0])[-1] not in known:
                    return point
        return None

    def _runs(self, point: Point) -> list[Run]:
        settings = self.problem.space.settings(point)
        return self.problem.runs(settings, Label.SAMPLE, trial=len(self.all) + 1)

    def _submit(self, trial: Proposal) -> Pending:
        note = self.notes[len(self.all) - 2]
        pruner = _PrunedAsBefore(note["pruned_at"]) if note["ended"] else self
        return self.executor.submit(trial.runs, pruner)

    def prunes(self, tried: TrialResult) -> bool:
        """Apply the median rule, against ended trials at the same position.

        Forgetting takes a few tasks to show, so nothing is pruned in the first fifth of an order.
        """
        position, objective = tried[0].position, self.problem.objective
        rivals = [t.curve[position - 1] for t in self.all if len(t.curve) >= position]
        too_early = position < max(len(self.problem.order) / 5, 2)
        if objective.pareto or too_early or len(rivals) < MIN_RIVALS:
            return False
        return objective.value(tried) < median(rivals)

    def _end(self, trial: Proposal, tried: TrialResult) -> None:
        reached, failed = min(o.position for o in tried), not has_no_error(tried)
        trial.tried, trial.ended_at = tried, reached + failed
        scored = (p for p in range(1, reached + 1) if tried[0].results[p].answers)
        trial.curve = tuple(self.problem.objective.value(tried, position) for position in scored)
        if (number := tried[0].run.trial or 1) > 1 and not failed:
            ending = {"ended": True, "pruned_at": None if is_complete(tried) else reached}
            self.notes[number - 2] |= ending
            self.executor.write_state(self.name, {"trials": self.notes})
        self.problem.accept(self.executor, tried)

    def _observe(self, point: Point, trial: Proposal) -> Observation:
        if trial.tried is None:
            return Observation(point, TrialState.RUNNING)
        if is_complete(trial.tried):
            values = self.problem.objective.values(trial.tried)
            return Observation(point, TrialState.COMPLETE, values)
        # TPE passes over FAIL trials, and would propose a diverging setting again.
        curve = trial.curve if has_no_error(trial.tried) else ()
        return Observation(point, TrialState.PRUNED, curve=curve)
