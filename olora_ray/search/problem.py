"""What a strategy works with: the `Problem` to search, and the `Executor` that trains its runs."""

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
from olora_ray.search.objective import Gain, Objective
from olora_ray.search.space.ranges import Point, Range
from olora_ray.search.space.space import Space
from olora_ray.settings.declarations import PER_TASK, Matrix
from olora_ray.settings.rules import stretched
from olora_ray.utils.errors import InputError
from olora_ray.utils.text import listed

Pending = Future[list[RunResult]]
"""A trial that has been submitted, and may not have ended."""
TrialResult = list[RunResult]
"""The runs of one schedule, one for each order and seed. The first is on `Problem.order`."""


class StoppedError(Exception):
    """The session must end early: its time is up, or it has been cancelled."""


class Pruner(Protocol):
    """Decides whether a trial is worth going on with."""

    def prunes(self, trial: TrialResult) -> bool:
        """Say whether to stop the trial. It is asked after each task but the last."""


class Executor(Protocol):
    """Trains and records the runs that a strategy asks for."""

    @property
    def width(self) -> int:
        """The number of stages that can train at once."""

    @property
    def planner(self) -> Planner:
        """The study's planner, through which a strategy can read its rows and models."""

    def stage_ids(self, run: Run) -> list[str]:
        """Return the ids that a run's stages have or will have, without training any."""

    def stage_tokens(self, run: Run) -> dict[str, int]:
        """Return the tokens that each of a run's stages trains on, by its id."""

    def submit(self, runs: Sequence[Run], pruner: Pruner | None = None) -> Pending:
        """Start runs that go from task to task together, and are pruned or fail together."""

    def finished(self, pending: Collection[Pending]) -> list[Pending]:
        """Wait until at least one of `pending` has ended, and return all that have."""

    def record(self, trial: TrialResult, absorbed_runs: Collection[str] = ()) -> None:
        """Write a trial's runs into the tables.

        Args:
            absorbed_runs: the ids of unrecorded runs that trained some of its stages. Those stages
                count as the trial's own, and not as reused.
        """

    def record_rows(self, table: str, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
        """Write a run's rows into another table, unless the run already has rows there."""

    def require_weights(self, runs: Sequence[Run]) -> bool:
        """Arrange to train again any lost weights that these runs need. Returns whether any are."""

    def release(self, results: Sequence[RunResult], keep: Sequence[RunResult] = ()) -> None:
        """Allow the weights of these runs to be deleted, except for stages shared with `keep`."""

    def say(self, line: str) -> None:
        """Print a line of progress."""

    def read_state(self, name: str) -> dict[str, Any] | None:
        """Read what an earlier session of this study saved with `write_state`."""

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        """Save JSON values that the strategy needs to take the same steps when it is resumed."""


@dataclass(frozen=True)
class Contest:
    """How a per-task schedule did against the best constant."""

    constant: Settings
    lead: Gain | None
    """The schedule's lead on validation. None if a run failed."""
    seeds: int
    """The number of fresh seeds."""
    noise: float
    """The training noise that was measured, in points."""
    winner: TrialResult | None
    """The per-task schedule's trial, if it won."""


@dataclass(eq=False)
class Problem:
    """One search: its space, budget and objective, and the trials that have ended."""

    space: Space
    published: Mapping[Order, Settings]
    """The baseline's settings on each order. Only a search with `--shared` has several orders."""
    seeds: Sequence[int]
    streams: int
    """The budget, in passes through all the tasks of each order, for each seed."""
    objective: Objective = field(default_factory=Objective)
    match: Match = "name"
    """How a schedule carries over to another order: by the task's name or by its position."""
    keep_share: float = 0.9
    """For `relax`: the share of its unconstrained accuracy that a task must reach."""
    constant_matrix: Matrix = "seen"
    """The cells on which constants and the baseline are scored. Other trials get `seen`."""
    others: Sequence["Problem"] = ()
    """The problems that are searched together with this one: other orders of the same tasks."""
    earlier_tasks: int = 0
    """How many tasks the run of `--after` has learned."""

    baseline: TrialResult | None = None
    ended: list[TrialResult] = field(default_factory=list)
    """The ended trials that compete to win, including pruned and failed ones.

    The candidates for a single task are not among them. The baseline is, if it lies in the space.
    """
    winner: TrialResult | None = None
    """The best trial so far."""
    best_constant: TrialResult | None = None
    """The constant that the winner was held against, which may be the winner itself."""
    contest: Contest | None = None
    """The last contest between a per-task schedule and the best constant."""

    @property
    def pool(self) -> list["Problem"]:
        """This problem, and those that are searched together with it."""
        return [self, *self.others]

    @property
    def order(self) -> Order:
        """The first order, which the space is laid on."""
        return next(iter(self.published))

    @property
    def name(self) -> str:
        names = ", ".join(order.name for order in self.published)
        return f"order {names}" if len(self.published) == 1 else f"orders {names}"

    @property
    def next_number(self) -> int:
        """The number of the next trial. Trial 1 is the baseline."""
        return 1 + max((trial[0].run.trial or 1 for trial in self.ended), default=1)

    @property
    def dimensions(self) -> dict[str, Range]:
        """The ranges that are searched, by name. A point gives each a number from 0 to 1."""
        return self.space.dimensions()

    def evaluate(self, executor: Executor, points: Sequence[Point]) -> list[float | None]:
        """Train the schedule at each point, side by side.

        Returns the objective of each, or None where it failed. This is all that a strategy needs:
        the best point so far is the winner.
        """
        trials = [
            self.runs(self.space.settings(point), Label.SAMPLE, trial=number)
            for number, point in enumerate(points, start=self.next_number)
        ]
        baseline = [] if self.baseline else [self.baseline_runs()]
        ended = self.try_all(executor, [*baseline, *trials])[len(baseline) :]
        return [self.objective.value(trial) if is_complete(trial) else None for trial in ended]

    def check_one_kind(self, strategy: str) -> None:
        """Refuse a space with several kinds of constraint."""
        if self.space.branches:
            raise InputError(
                f"--strategy {strategy} works with one kind of constraint, but {self.space.where} "
                "has several.\nChoose one with --set constraint=NAME, or use stagewise or joint."
            )

    def seed_for(self, *purpose: object) -> int:
        """Derive a random seed from the search and `purpose`, so that a resume draws the same."""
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
        seeds: Sequence[int] | None = None,
    ) -> list[Run]:
        """Make the runs of one trial: `settings` on each order and seed, or on other `seeds`."""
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
            for seed in seeds or self.seeds
        ]

    def baseline_runs(self) -> list[Run]:
        """Make the runs of trial 1, which has the published settings."""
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
        """Carry a schedule over to `order` from `source`, by default this problem's order.

        λ1, λ2, the rank and the settings of the space move with their tasks, as `match` says. The
        other per-task settings keep their positions, as a preset's first learning rate must.
        """
        moved = carried(settings, source or self.order, order, self.match, "--match")
        schedule = {"lambda1", "lambda2", "rank", *self.space.names}
        staying = {name: getattr(settings, name) for name in PER_TASK if name not in schedule}
        return moved.model_copy(update={n: stretched(v, len(order)) for n, v in staying.items()})

    def accept(
        self,
        executor: Executor,
        trial: TrialResult,
        *,
        may_win: bool = True,
        absorbed_runs: Collection[str] = (),
    ) -> None:
        """Record a trial that has ended, update the winner, and print the trial's score."""
        executor.record(trial, absorbed_runs)
        if trial[0].run.role == "baseline":
            self.baseline = trial
            has_one_order = len(self.published) == 1
            may_win = may_win and has_one_order and self.space.contains(self.published[self.order])
        previous_winner = self.winner or []
        if may_win:
            self.ended.append(trial)
            complete = [other for other in self.ended if is_complete(other)]
            self.winner = max(complete, key=self.merit, default=None)
        executor.release([*previous_winner, *trial], keep=self.winner or [])
        self.report(executor, trial)

    def report(self, executor: Executor, trial: TrialResult) -> None:
        """Print a line of progress for a trial. The recorder has already reported a failed one."""
        run = trial[0].run
        name = f"trial {run.trial} ({run.label})" if run.trial else run.label
        if is_complete(trial):
            accuracy = fmean(result.accuracy("validation") for result in trial)
            executor.say(f"{self.name}, {name}: {accuracy:.1f} on validation{without_rows(trial)}")
        elif has_no_error(trial):
            executor.say(f"{self.name}, {name}: pruned after task {trial[0].position}")

    def try_all(self, executor: Executor, trials: Sequence[Sequence[Run]]) -> list[TrialResult]:
        """Run trials side by side, and accept each as it ends.

        Returns them in the given sequence.
        """
        futures = [executor.submit(runs) for runs in trials]
        accept_as_they_end(executor, dict.fromkeys(futures, self))
        return [future.result() for future in futures]

    def merit(self, trial: TrialResult) -> tuple[float, int]:
        """Rank by the objective. The lower trial number wins a tie, whichever trial ended first."""
        return self.objective.value(trial), -(trial[0].run.trial or 0)


def is_complete(trial: TrialResult) -> bool:
    """Say whether every run of a trial has learned all of its tasks."""
    return all(result.status == "complete" for result in trial)


def without_rows(trial: TrialResult) -> str:
    """Say which earlier tasks a trial's accuracy leaves out, and what is forecast for them."""
    losses = [result.forecast_losses() for result in trial if result.earlier]
    if not any(losses):
        return ""
    mean = fmean(points for own in losses for points in own.values())
    return f", without {listed(list(losses[0]))} (forecast to lose {mean:.1f} a task)"


def has_no_error(trial: TrialResult) -> bool:
    return not any(result.error for result in trial)


def accept_as_they_end(executor: Executor, submitted: Mapping[Pending, Problem]) -> None:
    """Wait for submitted trials, and have each accepted by its problem."""
    pending = dict(submitted)
    while pending:
        for future in executor.finished(pending):
            pending.pop(future).accept(executor, future.result())


def run_all(executor: Executor, trials: Sequence[Sequence[Run]]) -> list[TrialResult]:
    """Run trials side by side and wait for them, without recording them."""
    return wait_for_all(executor, [executor.submit(runs) for runs in trials])


def wait_for_all(executor: Executor, futures: Sequence[Pending]) -> list[TrialResult]:
    """Wait for submitted trials, and return them in the given sequence."""
    pending = list(futures)
    while pending:
        done = executor.finished(pending)
        pending = [future for future in pending if future not in done]
    return [future.result() for future in futures]


def _for_search(settings: Settings, matrix: Matrix) -> Settings:
    """Set the matrix and drop the watched tasks, since a search never reads their test rows."""
    return settings.model_copy(update={"matrix": matrix, "watch": ()})
