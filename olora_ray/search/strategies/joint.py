"""Search whole schedules with TPE, and prune poor trials between tasks."""

from dataclasses import dataclass
from itertools import islice
from statistics import median

from optuna.trial import TrialState

from olora_ray.domain.ids import proposals_name
from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import strategy
from olora_ray.runs.run import Run
from olora_ray.search.budget import one_pass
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
"""A trial is pruned only if at least this many others have reached its position."""
_MAX_DRAWS = 50


@dataclass
class Proposal:
    """A schedule that TPE has proposed, and what became of it."""

    point: Point | None
    """None for a published schedule that lies outside the space."""
    runs: list[Run]
    ended_at: int | None = None
    """The stages that the trial used. Known beforehand if an earlier session pruned it."""
    trial: TrialResult | None = None
    curve: tuple[float, ...] = ()
    """The objective's value at each position that was scored."""
    tokens: tuple[int, ...] = ()
    """The training tokens of each stage, summed over the runs."""


@dataclass(frozen=True)
class _PrunedAsBefore:
    """Stops a trial where an earlier session did, if it did."""

    position: int | None

    def prunes(self, trial: TrialResult) -> bool:
        return trial[0].position == self.position


@strategy("joint", parallel=lambda problem: RANDOM_STARTS)
def search(problem: Problem, executor: Executor, *, random_starts: int = RANDOM_STARTS) -> None:
    """Propose and run trials until the budget is spent."""
    _Joint(problem, executor, random_starts).run()


class _Joint:
    """One search in progress.

    With several groups, what is proposed and pruned depends on which trial ends first. So both are
    noted in the store, and a later session follows the notes.
    """

    def __init__(self, problem: Problem, executor: Executor, random_starts: int) -> None:
        self.problem, self.executor, self.random_starts = problem, executor, random_starts
        self.dimensions = problem.space.dimensions()
        self.most_tokens = problem.streams * sum(one_pass(problem, executor))
        shared = len(problem.published) > 1
        point = None if shared else problem.space.locate(problem.published[problem.order])
        self.proposed = [Proposal(point, problem.baseline_runs())]
        self.name = proposals_name(
            [executor.stage_ids(run) for run in self.proposed[0].runs],
            problem.space.spelled_ranges(),
            problem.objective.spelled(),
            problem.match,
        )
        self.notes = (executor.read_state(self.name) or {"trials": []})["trials"]

    def run(self) -> None:
        baseline = self.proposed[0]
        running: dict[Pending, Proposal] = {self.executor.submit(baseline.runs): baseline}
        while running:
            if len(running) < self.executor.width and (proposal := self._next()):
                running[self._submit(proposal)] = proposal
                continue
            for future in self.executor.finished(running):
                self._end(running.pop(future), future.result())
            if not running and (proposal := self._next()):
                running[self._submit(proposal)] = proposal

    def _next(self) -> Proposal | None:
        """Return the next proposal, or None if the budget or the space is used up."""
        length, index = len(self.problem.order), len(self.proposed) - 1
        spent = sum(other.ended_at or length for other in self.proposed[1:])
        if spent + length > self.problem.streams * length:
            return None
        if index == len(self.notes):
            if (point := self._propose()) is None:
                return None
            self.notes.append({"point": point, "pruned_at": None, "ended": False})
            self.executor.write_state(self.name, {"trials": self.notes})
        note = self.notes[index]
        proposal = self._proposal(note["point"], note["pruned_at"])
        if not self._affords(proposal):
            return None
        self.proposed.append(proposal)
        return proposal

    def _propose(self) -> Point | None:
        """Draw a point that no trial has had, or return None if the space seems to hold no more."""
        history = [
            self._observe(other.point, other) for other in self.proposed if other.point is not None
        ]
        known = {self.executor.stage_ids(proposal.runs[0])[-1] for proposal in self.proposed}
        objectives = 2 if self.problem.objective.pareto else 1
        seed = self.problem.seed_for("joint", len(self.proposed))
        # If TPE only repeats points that were tried, purely random draws look for a new one.
        for starts in (self.random_starts, 10**9):
            drawn = proposals(self.dimensions, history, seed, objectives, starts)
            for point in islice(drawn, _MAX_DRAWS):
                proposal = self._proposal(point)
                is_new = self.executor.stage_ids(proposal.runs[0])[-1] not in known
                if is_new and self._affords(proposal):
                    return point
        # Every budget pays for one trial in which nothing is varied.
        return {} if len(self.proposed) == 1 else None

    def _affords(self, proposal: Proposal) -> bool:
        """Say whether the budget's training tokens suffice for the whole of one more trial."""
        spent = sum(sum(other.tokens[: other.ended_at]) for other in self.proposed[1:])
        return spent + sum(proposal.tokens) <= self.most_tokens

    def _proposal(self, point: Point, ended_at: int | None = None) -> Proposal:
        settings = self.problem.space.settings(point)
        runs = self.problem.runs(settings, Label.SAMPLE, trial=len(self.proposed) + 1)
        by_run = (self.executor.stage_tokens(run).values() for run in runs)
        return Proposal(point, runs, ended_at, tokens=tuple(map(sum, zip(*by_run, strict=True))))

    def _submit(self, proposal: Proposal) -> Pending:
        note = self.notes[len(self.proposed) - 2]
        pruner = _PrunedAsBefore(note["pruned_at"]) if note["ended"] else self
        return self.executor.submit(proposal.runs, pruner)

    def prunes(self, trial: TrialResult) -> bool:
        """Prune a trial that is below the median of the ended trials at the same position.

        Forgetting takes a few tasks to show, so nothing is pruned in the first fifth of an order.
        """
        position, objective = trial[0].position, self.problem.objective
        rivals = [
            other.curve[position - 1] for other in self.proposed if len(other.curve) >= position
        ]
        too_early = position < max(len(self.problem.order) / 5, 2)
        if objective.pareto or too_early or len(rivals) < MIN_RIVALS:
            return False
        return objective.value(trial) < median(rivals)

    def _end(self, proposal: Proposal, trial: TrialResult) -> None:
        reached = min(result.position for result in trial)
        failed = not has_no_error(trial)
        proposal.trial = trial
        proposal.ended_at = reached + 1 if failed else reached
        scored = (p for p in range(1, reached + 1) if trial[0].results[p].answers)
        proposal.curve = tuple(self.problem.objective.value(trial, position) for position in scored)
        number = trial[0].run.trial or 1
        if number > 1 and not failed:  # Trial 1 is the baseline, which has no note.
            ending = {"ended": True, "pruned_at": None if is_complete(trial) else reached}
            self.notes[number - 2] |= ending
            self.executor.write_state(self.name, {"trials": self.notes})
        self.problem.accept(self.executor, trial)

    def _observe(self, point: Point, proposal: Proposal) -> Observation:
        if proposal.trial is None:
            return Observation(point, TrialState.RUNNING)
        if is_complete(proposal.trial):
            values = self.problem.objective.values(proposal.trial)
            return Observation(point, TrialState.COMPLETE, values)
        # TPE passes over FAIL trials, and would propose a diverging setting again.
        curve = proposal.curve if has_no_error(proposal.trial) else ()
        return Observation(point, TrialState.PRUNED, curve=curve)
