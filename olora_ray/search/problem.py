"""What every strategy is given, and what it leaves: one search, on one or more streams."""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Protocol

from olora_ray.data.orders import Order
from olora_ray.domain.ids import seed_of
from olora_ray.domain.labels import Label
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Role, Run, RunResult
from olora_ray.runs.schedules import Match, carried
from olora_ray.runs.settings import Settings
from olora_ray.search.objective import Objective
from olora_ray.search.space.ranges import Point, Range
from olora_ray.search.space.space import Space
from olora_ray.settings.declarations import PER_TASK, Matrix
from olora_ray.settings.rules import stretched
from olora_ray.utils.errors import InputError

Pending = Future[list[RunResult]]
TrialResult = list[RunResult]
"""One schedule on each stream of a search. The first is on the order that the space is laid on."""


class StoppedError(Exception):
    """The time is up, or the study was called off."""


class Pruner(Protocol):
    """Decides whether a trial is worth going on with."""

    def prunes(self, trial: TrialResult) -> bool:
        """Say whether to stop the trial. It is asked after each task but the last."""


class Executor(Protocol):
    """Trains and records the runs that a strategy asks for."""

    @property
    def width(self) -> int:
        """How many stages can train at once."""

    @property
    def planner(self) -> Planner:
        """Has the study's rows and models, for a strategy that looks at them itself."""

    def stage_ids(self, run: Run) -> list[str]:
        """Return the ids that a run's stages have or will have, without training any."""

    def submit(self, runs: Sequence[Run], pruner: Pruner | None = None) -> Pending:
        """Start runs that keep in step, and are pruned or fail together."""

    def finished(self, pending: Collection[Pending]) -> list[Pending]:
        """Wait until at least one has ended, and return all that have."""

    def record(self, trial: TrialResult, absorbed_runs: Collection[str] = ()) -> None:
        """Write runs into the tables. The stages of `absorbed_runs` count as their own."""

    def record_rows(self, table: str, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
        """Write a run's rows of a further table, unless it has some there already."""

    def release(self, results: Sequence[RunResult], keep: Sequence[RunResult] = ()) -> None:
        """Say that nothing more will be built on these runs, except where they overlap `keep`."""

    def say(self, line: str) -> None:
        """Print a line of progress."""

    def read_state(self, name: str) -> dict[str, Any] | None:
        """Read what an earlier session of this study saved with `write_state`."""

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        """Save JSON values that the strategy needs to take the same steps when it is resumed."""


@dataclass
class Problem:
    """One search: its space, budget and objective, and the trials that have ended."""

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
    in_rounds: bool = True
    """Whether a sibling's scoring stops once it is unlikely to be taken."""

    baseline: TrialResult | None = None
    ended: list[TrialResult] = field(default_factory=list)
    """The trials over whole streams, whatever their status, and the baseline if it may win."""
    winner: TrialResult | None = None
    """The best so far."""

    @property
    def order(self) -> Order:
        return next(iter(self.published))

    @property
    def name(self) -> str:
        names = ", ".join(order.name for order in self.published)
        return f"order {names}" if len(self.published) == 1 else f"orders {names}"

    @property
    def dimensions(self) -> dict[str, Range]:
        """What is searched, by name. A point gives each a number from 0 to 1."""
        return self.space.dimensions()

    def evaluate(self, executor: Executor, points: Sequence[Point]) -> list[float | None]:
        """Train the schedule at each point, side by side.

        Returns the objective of each, or None where it failed. This is all that a strategy needs:
        the best point so far is the winner.
        """
        first = 2 + sum(other[0].run.role != "baseline" for other in self.ended)
        bundles = [
            self.runs(self.space.settings(point), Label.SAMPLE, trial=number)
            for number, point in enumerate(points, start=first)
        ]
        baseline = [] if self.baseline else [self.baseline_runs()]
        ended = self.try_all(executor, [*baseline, *bundles])[len(baseline) :]
        return [self.objective.value(trial) if is_complete(trial) else None for trial in ended]

    def check_one_kind(self, strategy: str) -> None:
        """Refuse a space with several kinds of constraint."""
        if self.space.branches:
            raise InputError(
                f"--strategy {strategy} works with one kind of constraint, but {self.space.where} "
                "has several.\nChoose one with --set constraint=NAME, or use stagewise or joint."
            )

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
                Label.PUBLISHED,
                trial=1,
            )
            for order, settings in self.published.items()
            for seed in self.seeds
        ]

    def on(self, order: Order, settings: Settings, source: Order | None = None) -> Settings:
        """A schedule of `source`, by default this problem's order, on another order.

        What is no part of a schedule stays in its place, as a preset's first learning rate must.
        """
        moved = carried(settings, source or self.order, order, self.match, "--match")
        schedule = {"lambda1", "lambda2", "rank", *self.space.names}
        staying = {name: getattr(settings, name) for name in PER_TASK if name not in schedule}
        return moved.model_copy(update={n: stretched(v, len(order)) for n, v in staying.items()})

    def accept(
        self,
        executor: Executor,
        tried: TrialResult,
        *,
        may_win: bool = True,
        absorbed_runs: Collection[str] = (),
    ) -> None:
        """Record a trial over whole streams that has ended."""
        executor.record(tried, absorbed_runs)
        if tried[0].run.role == "baseline":
            self.baseline = tried
            may_win &= len(self.published) == 1 and self.space.allows(self.published[self.order])
        former = self.winner or []
        if may_win:
            self.ended.append(tried)
            whole = [other for other in self.ended if is_complete(other)]
            self.winner = max(whole, key=self._merit, default=None)
        executor.release([*former, *tried], keep=self.winner or [])
        self.report(executor, tried)

    def report(self, executor: Executor, tried: TrialResult) -> None:
        run = tried[0].run
        name = f"trial {run.trial} ({run.label})" if run.trial else run.label
        if is_complete(tried):
            accuracy = fmean(outcome.accuracy("validation") for outcome in tried)
            executor.say(f"{self.name}, {name}: {accuracy:.1f} on validation")
        elif has_no_error(tried):
            executor.say(f"{self.name}, {name}: pruned after task {tried[0].position}")

    def try_all(self, executor: Executor, bundles: Sequence[Sequence[Run]]) -> list[TrialResult]:
        """Do trials over whole streams side by side, and accept each as it ends."""
        futures = [executor.submit(runs) for runs in bundles]
        pending = list(futures)
        while pending:
            for future in executor.finished(pending):
                pending.remove(future)
                self.accept(executor, future.result())
        return [future.result() for future in futures]

    def _merit(self, tried: TrialResult) -> tuple[float, int]:
        """Of equals the earlier trial wins, whichever ended first."""
        return self.objective.value(tried), -(tried[0].run.trial or 0)


def is_complete(tried: TrialResult) -> bool:
    return all(outcome.status == "complete" for outcome in tried)


def has_no_error(tried: TrialResult) -> bool:
    return not any(outcome.error for outcome in tried)


def run_all(executor: Executor, bundles: Sequence[Sequence[Run]]) -> list[TrialResult]:
    """Do trials side by side, without recording them."""
    return wait_for_all(executor, [executor.submit(runs) for runs in bundles])


def wait_for_all(executor: Executor, futures: Sequence[Pending]) -> list[TrialResult]:
    pending = list(futures)
    while pending:
        done = executor.finished(pending)
        pending = [future for future in pending if future not in done]
    return [future.result() for future in futures]


def _for_search(settings: Settings, matrix: Matrix) -> Settings:
    """Watched tasks are scored on test rows, which a search never reads."""
    return settings.model_copy(update={"matrix": matrix, "watch": ()})
