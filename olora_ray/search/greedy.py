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
"""New values for some per-task settings, at one position."""


class GreedySchedule:
    """A schedule that takes the best candidate at each task in turn.

    Candidates that lose are recorded as pruned runs. The adopted ones make up one run, whose label
    is `path`.
    """

    def __init__(
        self,
        problem: Problem,
        executor: Executor,
        settings: Settings,
        known: TrialResult | None = None,
    ) -> None:
        """Start from `settings`. `known` is a trial of them that is already run and recorded."""
        self.settings = settings
        self.spent = 0
        """The number of new stages that were tried, counted once for all seeds and orders."""
        self._problem, self._executor, self._known = problem, executor, known
        self._known_ids = set(executor.stage_ids(known[0].run)) if known else set()
        self._undecided: list[TrialResult] = []
        self._adopted: list[TrialResult] = []

    def stage_id(self, position: int, change: Change) -> str:
        """Return the id of the stage that a change would give, without training it."""
        return self._executor.stage_ids(self._runs(position, change)[0])[-1]

    def try_changes(self, position: int, changes: Sequence[Change]) -> list[TrialResult]:
        """Train one candidate for each change, side by side, and score each on all old tasks."""
        trials = [self._runs(position, change) for change in changes]
        return self._note_candidates(run_all(self._executor, trials))

    def try_in_rounds(self, position: int, changes: Sequence[Change]) -> list[TrialResult]:
        """Like `try_changes`, but stop scoring a candidate that is unlikely to beat the first."""
        first, *others = (self._runs(position, change) for change in changes)
        trials = [first, *(_in_round(0, runs) for runs in others)]
        default, *siblings = run_all(self._executor, trials)

        def may_still_win(trial: TrialResult) -> bool:
            return has_no_error(trial) and (
                not has_no_error(default)
                or self._problem.objective.gain(trial, default).may_become_clear
            )

        contenders: Sequence[int] = range(len(siblings))
        for number in range(1, len(rounds_of(self._problem.order.tasks[:position]))):
            contenders = [index for index in contenders if may_still_win(siblings[index])]
            ended = run_all(
                self._executor, [_in_round(number, others[index]) for index in contenders]
            )
            for index, trial in zip(contenders, ended, strict=True):
                siblings[index] = trial
        return self._note_candidates([default, *siblings])

    def adopt(self, chosen: TrialResult, change: Change) -> None:
        """Go on from `chosen`, and record the other candidates at its position as pruned."""
        losers = [trial for trial in self._undecided if trial is not chosen]
        self._record(losers)
        self._executor.release([result for trial in losers for result in trial], keep=chosen)
        self._adopted.append(chosen)
        self.settings = chosen[0].run.settings
        if change:
            values = ", ".join(f"{key}={value}" for key, value in change.items())
            self._say(chosen[0].position, f"takes {values}")

    def revert_if_behind(self) -> None:
        """Drop all changes so far if the schedule has clearly fallen behind the known trial.

        A change that gains at its own task can cost more at later ones.
        """
        latest = self._adopted[-1]
        if self._known and self._problem.objective.gain(latest, self._known).is_clear_loss:
            self.abandon()
            self._executor.release(latest, keep=self._known)
            self.settings, self._adopted = self._known[0].run.settings, []
            self._say(latest[0].position, "the changes so far have lost ground, and are dropped")

    def abandon(self) -> None:
        """Record every candidate so far as pruned, the adopted ones too."""
        self._record([*self._undecided, *(t for t in self._adopted if not self._is_known(t))])

    def finish(self) -> TrialResult:
        """Record and return the adopted candidates as one whole trial. Nothing more is trained."""
        if self._known and self._is_known(self._adopted[-1]):
            return self._known
        (trial,) = run_all(self._executor, [self._problem.runs(self.settings, Label.PATH)])
        adopted = {result.run_id for candidate in self._adopted for result in candidate}
        self._executor.record(trial, absorbed_runs=adopted)
        self._problem.report(self._executor, trial)
        return trial

    def _note_candidates(self, ended: list[TrialResult]) -> list[TrialResult]:
        """Keep the new candidates until one is adopted, and count them against the budget."""
        new = [trial for trial in ended if not self._is_known(trial)]
        self._undecided += new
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
        self._undecided = []


def _in_round(number: int, runs: Sequence[Run]) -> list[Run]:
    return [replace(run, round=number) for run in runs]
