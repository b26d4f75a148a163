"""A schedule that is settled one task at a time, from candidates that share a parent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from olora_ray.domain.labels import Label
from olora_ray.domain.rounds import rounds_of
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import Executor, Problem, TrialResult, has_no_error, run_all

Change = Mapping[str, Any]


class GreedySchedule:
    """A schedule that takes the best candidate at each task in turn.

    Candidates that lose are recorded as pruned runs. Those adopted make up one run, `path`.
    """

    def __init__(
        self,
        problem: Problem,
        executor: Executor,
        settings: Settings,
        known: TrialResult | None = None,
    ) -> None:
        """`known` has been run and recorded already."""
        self.settings = settings
        self.spent = 0
        """Stages, on each stream."""
        self._problem, self._executor, self._known = problem, executor, known
        self._known_ids = set(executor.stage_ids(known[0].run)) if known else set()
        self._open: list[TrialResult] = []
        self._adopted: list[TrialResult] = []

    def stage_id(self, position: int, change: Change) -> str:
        return self._executor.stage_ids(self._runs(position, change)[0])[-1]

    def try_changes(self, position: int, changes: Sequence[Change]) -> list[TrialResult]:
        bundles = [self._runs(position, change) for change in changes]
        return self._opened(run_all(self._executor, bundles))

    def try_in_rounds(self, position: int, changes: Sequence[Change]) -> list[TrialResult]:
        """As `try_changes`, but the others are scored only while they may still beat the first."""
        first, *others = (self._runs(position, change) for change in changes)
        bundles = [first, *(_in_round(0, runs) for runs in others)]
        default, *siblings = run_all(self._executor, bundles)

        def is_worth_more(trial: TrialResult) -> bool:
            return has_no_error(trial) and (
                not has_no_error(default)
                or self._problem.objective.gain(trial, default).may_become_clear
            )

        going: Sequence[int] = range(len(siblings))
        for number in range(1, len(rounds_of(self._problem.order.tasks[:position]))):
            going = [index for index in going if is_worth_more(siblings[index])]
            ended = run_all(self._executor, [_in_round(number, others[index]) for index in going])
            for index, trial in zip(going, ended, strict=True):
                siblings[index] = trial
        return self._opened([default, *siblings])

    def adopt(self, chosen: TrialResult, change: Change) -> None:
        losers = [trial for trial in self._open if trial is not chosen]
        self._record(losers)
        self._executor.release([outcome for trial in losers for outcome in trial], keep=chosen)
        self._adopted.append(chosen)
        self.settings = chosen[0].run.settings
        if change:
            values = ", ".join(f"{key}={value}" for key, value in change.items())
            self._say(chosen[0].position, f"takes {values}")

    def revert_if_behind(self) -> None:
        """A change can cost more later than it gained at once. Then go on from the known run."""
        latest = self._adopted[-1]
        if self._known and self._problem.objective.gain(latest, self._known).is_clear_loss:
            self.abandon()
            self._executor.release(latest, keep=self._known)
            self.settings, self._adopted = self._known[0].run.settings, []
            self._say(latest[0].position, "the changes so far have lost ground, and are dropped")

    def abandon(self) -> None:
        self._record([*self._open, *(t for t in self._adopted if not self._is_known(t))])

    def finish(self) -> TrialResult:
        """The whole run. All of its stages are trained by now."""
        if self._known and self._is_known(self._adopted[-1]):
            return self._known
        (trial,) = run_all(self._executor, [self._problem.runs(self.settings, Label.PATH)])
        adopted = {outcome.run_id for candidate in self._adopted for outcome in candidate}
        self._executor.record(trial, absorbed_runs=adopted)
        self._problem.report(self._executor, trial)
        return trial

    def _opened(self, ended: list[TrialResult]) -> list[TrialResult]:
        new = [trial for trial in ended if not self._is_known(trial)]
        self._open += new
        self.spent += len(new)
        return ended

    def _runs(self, position: int, change: Change) -> list[Run]:
        settings = self.settings.changed_at(position, change, self._problem.space.where)
        return self._problem.runs(settings, Label.CANDIDATE, until=position)

    def _say(self, position: int, news: str) -> None:
        task = self._problem.order.tasks[position - 1]
        self._executor.say(f"{self._problem.name}, task {position} ({task}): {news}")

    def _is_known(self, trial: TrialResult) -> bool:
        return self._executor.stage_ids(trial[0].run)[-1] in self._known_ids

    def _record(self, losers: Sequence[TrialResult]) -> None:
        for trial in losers:
            self._executor.record(trial)
        self._open = []


def _in_round(number: int, runs: Sequence[Run]) -> list[Run]:
    return [replace(run, round=number) for run in runs]
