"""Put a survey's changes to the test, on seeds that had no part in choosing them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run
from olora_ray.search.constants import OnEachOrder, flat
from olora_ray.search.contest import Match, fresh_seeds, play
from olora_ray.search.evidence import Evidence, Option
from olora_ray.search.noise import training_noise
from olora_ray.search.problem import Contest, Executor, Problem, TrialResult, is_complete, run_all
from olora_ray.search.survey import changed
from olora_ray.utils.text import counted

Changes = Sequence[Option]


@dataclass(frozen=True)
class SecondLook:
    """A contest between the best constant, and the same with some changes at single tasks."""

    problem: Problem
    best: OnEachOrder
    changes: Changes

    def runs(self) -> list[Run]:
        """List the most that it trains: both sides on fresh seeds, and then the winner."""
        matches = self._matches(self.changes)
        fresh = [run for match in matches for runs in match.runs() for run in runs]
        return fresh + [run for m in matches for run in m.problem.runs(m.challenger, Label.PATH)]

    def hold(self, executor: Executor, evidence: Evidence) -> None:
        """Hold the contest, and leave its result in each problem that had a change."""
        objective, matches = self.problem.objective, self._matches(self.changes)
        tasks, seeds = (
            len({change.place.task for change in self.changes}),
            len(fresh_seeds(self.problem)),
        )
        executor.say(
            f"Trying changes at {counted(tasks, 'task')} again, on {counted(seeds, 'fresh seed')}."
        )
        challengers, defenders = play(matches, executor)
        lead, noise, paths = None, training_noise([]), {}
        if all(map(is_complete, [*challengers, *defenders])):
            noise = training_noise([flat(challengers), flat([*self.best, *defenders])])
            lead = objective.gain(flat(challengers), flat(defenders), noise)
        if lead and lead.mean > 0:
            paths = self._run(self._held(matches, challengers, defenders, evidence), executor)
        if paths and all(map(is_complete, paths.values())):
            constants = [self._constant(member) for member in paths]
            new, old = flat([*challengers, *paths.values()]), flat([*defenders, *constants])
            lead = objective.gain(new, old, noise)
        is_won = lead is not None and lead.is_clear and all(map(is_complete, paths.values()))
        for match in matches:
            winner = paths.get(match.problem) if is_won else None
            match.problem.contest = Contest(match.constant, lead, seeds, noise, winner)
        for member, path in paths.items():
            executor.release(path, keep=[*self._constant(member), *(path if is_won else [])])

    def _held(
        self,
        matches: Sequence[Match],
        challengers: Sequence[TrialResult],
        defenders: Sequence[TrialResult],
        evidence: Evidence,
    ) -> Changes:
        """Keep the changes at those tasks whose stages gained again, summed over the orders."""
        pairs = {m.problem: pair for m, *pair in zip(matches, challengers, defenders, strict=True)}
        gains = defaultdict[str, float](float)
        for place, *_ in self.changes:
            gains[place.task] += evidence.measured_gain(place, *pairs[place.problem])
        return [change for change in self.changes if gains[change.place.task] > 0]

    def _run(self, changes: Changes, executor: Executor) -> dict[Problem, TrialResult]:
        """Train the schedules with these changes on the search's own seeds."""
        matches = self._matches(changes)
        ended = run_all(executor, [m.problem.runs(m.challenger, Label.PATH) for m in matches])
        for match, trial in zip(matches, ended, strict=True):
            executor.record(trial)
            match.problem.report(executor, trial)
        return {match.problem: trial for match, trial in zip(matches, ended, strict=True)}

    def _matches(self, changes: Changes) -> list[Match]:
        constants = {m: self._constant(m)[0].run.settings for m in self.problem.pool}
        return [
            Match(member, changed(constant, changes, member), constant)
            for member, constant in constants.items()
            if any(change.place.problem is member for change in changes)
        ]

    def _constant(self, member: Problem) -> TrialResult:
        return self.best[self.problem.pool.index(member)]
