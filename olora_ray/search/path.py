"""A schedule that is settled one task at a time, from candidates that share a parent."""

from collections.abc import Mapping, Sequence
from typing import Any

from olora_ray.search.problem import Problem, Trials, Tried, all_of
from olora_ray.settings.schema import Settings
from olora_ray.study.run import Run

Change = Mapping[str, Any]


class Path:
    """Candidates that lose are recorded as pruned runs. Those adopted make up one run, `path`."""

    def __init__(
        self, problem: Problem, trials: Trials, settings: Settings, known: Tried | None = None
    ) -> None:
        """`known` has been run and recorded already."""
        self.settings = settings
        self.spent = 0
        """Stages, on each stream."""
        self._problem, self._trials, self._known = problem, trials, known
        self._known_ids = set(trials.stage_ids(known[0].run)) if known else set()
        self._open: list[Tried] = []
        self._adopted: list[Tried] = []

    def stage_id(self, position: int, change: Change) -> str:
        return self._trials.stage_ids(self._runs(position, change)[0])[-1]

    def try_changes(self, position: int, changes: Sequence[Change]) -> list[Tried]:
        futures = [self._trials.submit(self._runs(position, change)) for change in changes]
        ended = all_of(self._trials, futures)
        new = [tried for tried in ended if not self._is_known(tried)]
        self._open += new
        self.spent += len(new)
        return ended

    def adopt(self, chosen: Tried, change: Change) -> None:
        losers = [tried for tried in self._open if tried is not chosen]
        self._record(losers)
        self._trials.release([outcome for tried in losers for outcome in tried], keep=chosen)
        self._adopted.append(chosen)
        self.settings = chosen[0].run.settings
        if change:
            values = ", ".join(f"{key}={value}" for key, value in change.items())
            self._say(chosen[0].position, f"takes {values}")

    def give_way_if_behind(self) -> None:
        """A change can cost more later than it gained at once. Then go on from the known run."""
        latest = self._adopted[-1]
        if self._known and self._problem.objective.gain(latest, self._known).is_clear_loss:
            self.abandon()
            self._trials.release(latest, keep=self._known)
            self.settings, self._adopted = self._known[0].run.settings, []
            self._say(latest[0].position, "the changes so far have lost ground, and are dropped")

    def abandon(self) -> None:
        self._record([*self._open, *(t for t in self._adopted if not self._is_known(t))])

    def finish(self) -> Tried:
        """The whole run. All of its stages are trained by now."""
        if self._known and self._is_known(self._adopted[-1]):
            return self._known
        runs = self._problem.runs(self.settings, "path")
        (tried,) = all_of(self._trials, [self._trials.submit(runs)])
        adopted = {outcome.run_id for candidate in self._adopted for outcome in candidate}
        for outcome in tried:
            self._trials.record(outcome, heir_of=adopted)
        self._problem.report(self._trials, tried)
        return tried

    def _runs(self, position: int, change: Change) -> list[Run]:
        settings = self.settings.changed_at(position, change, self._problem.space.where)
        return self._problem.runs(settings, "candidate", until=position)

    def _say(self, position: int, news: str) -> None:
        task = self._problem.order.tasks[position - 1]
        self._trials.say(f"{self._problem.name}, task {position} ({task}): {news}")

    def _is_known(self, tried: Tried) -> bool:
        return self._trials.stage_ids(tried[0].run)[-1] in self._known_ids

    def _record(self, losers: Sequence[Tried]) -> None:
        for tried in losers:
            for outcome in tried:
                self._trials.record(outcome)
        self._open = []
