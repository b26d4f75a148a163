"""What every strategy is given, and what it leaves: one search, on one or more streams."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Protocol

from olora_ray.data.catalogue import Order
from olora_ray.recipe import seed_of
from olora_ray.search.objective import Objective
from olora_ray.search.request import Keep
from olora_ray.settings.schedule import Match, carried
from olora_ray.settings.schema import Matrix, Settings
from olora_ray.settings.space import Space
from olora_ray.study.run import Outcome, Role, Run

Pending = Future[list[Outcome]]
Tried = list[Outcome]
"""One schedule on each stream of a search. The first is on the order that the space is laid on."""


class StoppedError(Exception):
    """The time is up, or the study was called off."""


class Trials(Protocol):
    """What a strategy needs from `Runner`."""

    width: int

    def stage_ids(self, run: Run) -> list[str]: ...
    def submit(self, runs: Sequence[Run], keep: Keep | None = None) -> Pending: ...
    def finished(self, pending: Collection[Pending]) -> list[Pending]: ...
    def record(self, outcome: Outcome, heir_of: Collection[str] = ()) -> None: ...
    def release(self, outcomes: Sequence[Outcome], keep: Sequence[Outcome] = ()) -> None: ...
    def say(self, line: str) -> None: ...
    def recall(self, name: str) -> dict[str, Any] | None: ...
    def note(self, name: str, record: dict[str, Any]) -> None: ...


@dataclass
class Problem:
    space: Space
    published: Mapping[Order, Settings]
    """For each order. There are several only when they share one schedule."""
    seeds: Sequence[int]
    streams: int
    """The budget: so many times the stages of each order, for each seed."""
    objective: Objective = field(default_factory=Objective)
    match: Match = "name"
    keep_share: float = 0.9
    constant_matrix: Matrix = "seen"
    """What constants and the baseline are scored on. Other trials are compared at every task."""

    baseline: Tried | None = None
    ended: list[Tried] = field(default_factory=list)
    """The trials over whole streams, whatever their status, and the baseline if it may win."""
    winner: Tried | None = None
    """The best so far."""

    @property
    def order(self) -> Order:
        return next(iter(self.published))

    @property
    def name(self) -> str:
        names = ", ".join(order.name for order in self.published)
        return f"order {names}" if len(self.published) == 1 else f"orders {names}"

    def seed_for(self, *purpose: object) -> int:
        return seed_of(self.order.name, list(self.seeds), *purpose)

    def runs(
        self,
        settings: Settings,
        label: str,
        *,
        trial: int | None = None,
        until: int | None = None,
        role: Role = "trial",
        matrix: Matrix = "seen",
    ) -> list[Run]:
        return [
            Run(
                order,
                seed,
                _for_search(self.on(order, settings), matrix),
                role,
                label,
                until=until,
                trial=trial,
            )
            for order in self.published
            for seed in self.seeds
        ]

    def baseline_runs(self) -> list[Run]:
        return [
            Run(
                order,
                seed,
                _for_search(settings, self.constant_matrix),
                "baseline",
                "published",
                trial=1,
            )
            for order, settings in self.published.items()
            for seed in self.seeds
        ]

    def on(self, order: Order, settings: Settings) -> Settings:
        return carried(settings, self.order, order, self.match, "--match")

    def accept(
        self, trials: Trials, tried: Tried, *, may_win: bool = True, heir_of: Collection[str] = ()
    ) -> None:
        """Record a trial over whole streams that has ended."""
        for outcome in tried:
            trials.record(outcome, heir_of)
        if tried[0].run.role == "baseline":
            self.baseline = tried
            may_win &= len(self.published) == 1 and self.space.allows(self.published[self.order])
        former = self.winner or []
        if may_win:
            self.ended.append(tried)
            whole = [other for other in self.ended if is_complete(other)]
            self.winner = max(whole, key=self._merit, default=None)
        trials.release([*former, *tried], keep=self.winner or [])
        self.report(trials, tried)

    def report(self, trials: Trials, tried: Tried) -> None:
        run = tried[0].run
        name = f"trial {run.trial} ({run.label})" if run.trial else run.label
        if is_complete(tried):
            accuracy = fmean(outcome.accuracy("validation") for outcome in tried)
            trials.say(f"{self.name}, {name}: {accuracy:.1f} on validation")
        elif is_sound(tried):
            trials.say(f"{self.name}, {name}: pruned after task {tried[0].position}")

    def try_all(self, trials: Trials, bundles: Sequence[Sequence[Run]]) -> list[Tried]:
        """Do trials over whole streams side by side, and accept each as it ends."""
        futures = [trials.submit(runs) for runs in bundles]
        pending = list(futures)
        while pending:
            for future in trials.finished(pending):
                pending.remove(future)
                self.accept(trials, future.result())
        return [future.result() for future in futures]

    def _merit(self, tried: Tried) -> tuple[float, int]:
        """Of equals the earlier trial wins, whichever ended first."""
        return self.objective.value(tried), -(tried[0].run.trial or 0)


def is_complete(tried: Tried) -> bool:
    return all(outcome.status == "complete" for outcome in tried)


def is_sound(tried: Tried) -> bool:
    return not any(outcome.error for outcome in tried)


def all_of(trials: Trials, futures: Sequence[Pending]) -> list[Tried]:
    pending = list(futures)
    while pending:
        done = trials.finished(pending)
        pending = [future for future in pending if future not in done]
    return [future.result() for future in futures]


def _for_search(settings: Settings, matrix: Matrix) -> Settings:
    """Watched tasks are scored on test rows, which a search never reads."""
    return settings.model_copy(update={"matrix": matrix, "watch": ()})
