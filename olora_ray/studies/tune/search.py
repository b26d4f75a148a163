"""The course of every `tune`: the searches side by side, then their winners on fresh seeds.

`ScheduleSearch` and `OrderSearch` fill in what depends on whether the strategy chooses a schedule
for given orders, or the order itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.domain.examples import Split
from olora_ray.domain.labels import Label
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.journal import journal_of
from olora_ray.execution.runner import Runner
from olora_ray.plugins.specs import StrategySpec
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import Problem, StoppedError
from olora_ray.search.sampler import QUIET_OPTUNA
from olora_ray.studies.naming import Identity
from olora_ray.studies.session import Report, Session
from olora_ray.studies.sizing import Workload
from olora_ray.studies.study import Best
from olora_ray.studies.tune.fresh_seeds import FreshSeeds
from olora_ray.studies.tune.previous_winner import keep_previous_winner
from olora_ray.utils.environment import log_levels

_FEW_TASKS = 5
"""Up to so many tasks, a sample of the cells would save too little."""


@dataclass
class Search(ABC):
    """All that one `tune` does: its strategy on each of its problems, and the confirmation."""

    name: str
    strategy: StrategySpec
    problems: Sequence[Problem]
    orders: Sequence[Order]
    """The orders that the user gave."""
    fresh_seeds: FreshSeeds
    cells: str | None = None
    """The value of `--cells`."""
    may_sample_cells: bool = False
    """Whether confirmation chooses its own `matrix`, because the user has not."""
    _confirms_on_all_rows: bool = field(default=True, init=False)

    @property
    def firsts(self) -> list[Problem]:
        """The first problem of each pool, which is the one that the strategy is called with."""
        pooled = [other for problem in self.problems for other in problem.others]
        return [problem for problem in self.problems if problem not in pooled]

    def identity(self) -> Identity:
        """Describe the study. Its seeds and budget are no facts, since more of them extend it."""
        first = self.problems[0]
        kinds = {name: ids.kind_id(k.base.named()) for name, k in first.space.branches.items()}
        facts = {
            "strategy": self.name,
            "space": ids.ranges_id([problem.space.spelled_ranges() for problem in self.problems]),
            "kinds": kinds or None,
            "objective": "pareto" if first.objective.pareto else None,
            "rank_cost": first.objective.rank_cost or None,
            "shared": len(first.published) > 1 or None,
            "match": first.match,
            "keep_share": first.keep_share,
            "cells": self.cells,
        }
        named = [problem.space.base.named() for problem in self.problems]
        return Identity("tune", self.orders, self._fingerprint(), named, facts)

    def examples(self) -> list[Run]:
        """Return runs that between them name every plug-in that the search may use."""
        return self.workload().runs

    def continue_in(self, folder: StudyFolder) -> None:
        """Keep to the rules under which the study began, so that it finds its stages again."""
        self._confirms_on_all_rows = folder.began_with("all_rows")
        self.may_sample_cells &= folder.began_with("samples_cells")

    def workload(self) -> Workload:
        first = self.problems[0]
        known = self._known_runs()
        orders = sum(len(problem.published) for problem in self.problems)
        most = self._most_searched_stages() + self._most_stages_after()
        # Planning the runs at the edges of the spaces refuses a bad value before anything trains.
        edges = [
            run
            for problem in self.problems
            for settings in problem.space.extremes()
            for run in problem.runs(settings, Label.SAMPLE)
        ]
        return Workload(
            known,
            parallel=self.strategy.parallel(first) * orders * len(first.seeds),
            unknown_stages=most - sum(run.until or len(run.order) for run in known),
            probes=edges,
            in_turn=len(first.published) * len(first.seeds),
        )

    def run(self, runner: Runner) -> None:
        """Leave each winner in its problem, and the confirmation runs in `runner.completed`."""
        whole_runs = [run for problem in self.problems for run in problem.baseline_runs()]
        runner.require_weights(whole_runs)  # They may have been cleaned as another study's.
        after = self._most_stages_after()
        runner.expect([], self._most_searched_stages() + after, like=whole_runs)
        with log_levels(QUIET_OPTUNA), journal_of(runner, self.problems):
            self._solve_all(runner)
        runner.expect([], after, like=whole_runs)
        if self.fresh_seeds.seeds and any(problem.winner for problem in self.problems):
            runner.say(f"Confirming on test, with {len(self.fresh_seeds.seeds)} fresh seed(s).")
        self._find_rivals(runner)
        seeds: Sequence[int] = self._seeds_after()
        ended: list[RunSummary] = []
        spare = list(self.fresh_seeds.spare)
        # Seed by seed, so that there are whole pairs if time runs out.
        while runs := [run for seed in seeds for run in self._runs_after(seed)]:
            runner.require_weights(runs)
            runner.expect(runs)
            ended += runner.complete(runs)
            wants_more = self.fresh_seeds.wants_another(ended, runner, has_spare=bool(spare))
            seeds = [spare.pop(0)] if wants_more else []

    @abstractmethod
    def save_winners(self, session: Session) -> dict[str, Best]:
        """Write each winner's schedule into the study's folder. Returns them by order."""

    @abstractmethod
    def paragraphs(
        self,
        session: Session,
        winners: Mapping[str, Best],
        report: Report | None,
        confirmed: Sequence[RunSummary],
    ) -> list[str]:
        """Write the summary: the winners, and how they held up."""

    @abstractmethod
    def _fingerprint(self) -> str:
        """Spell what the study's automatic name hashes."""

    @abstractmethod
    def _known_runs(self) -> list[Run]:
        """List the runs that are certain to be asked for."""

    @abstractmethod
    def _most_searched_stages(self) -> int:
        """Count the most stages that the search itself may train."""

    @abstractmethod
    def _most_stages_after(self) -> int:
        """Count the most stages that follow the search itself."""

    def _settle(self, problem: Problem, runner: Runner) -> None:  # noqa: B027 (optional)
        """Check the winners that the strategy has left in a pool, and replace any lucky one."""

    def _find_rivals(self, runner: Runner) -> None:  # noqa: B027 (optional)
        """Train whatever it takes to know the schedules that the winners are compared with."""

    def _seeds_after(self) -> Sequence[int]:
        """Return the seeds that are certain to run after the search."""
        return self.fresh_seeds.seeds

    @abstractmethod
    def _runs_after(self, seed: int) -> list[Run]:
        """List the runs of the winners and their rivals on one seed."""

    def _confirmation_run(self, order: Order, seed: int, settings: Settings, label: str) -> Run:
        """Make a run that follows the search. On test it chooses nothing, so it holds no rows out.

        Without fresh seeds no test row is scored, and the run is scored as the search was.
        """
        base = self.problems[0].space.base
        split: Split = "test" if self.fresh_seeds.seeds else "validation"
        changes = {"matrix": base.matrix, "watch": base.watch}  # Trials have others.
        # A sample of the rows stays as it is, since it would not grow by the held-out ones.
        if split == "test" and self._confirms_on_all_rows and settings.train_rows is None:
            changes["validation_rows"] = 0
        # Whole test files after every stage would cost ten times as much as the training.
        is_costly = split == "test" and settings.test_rows is None and len(order) > _FEW_TASKS
        if is_costly and self.may_sample_cells:
            changes["matrix"] = "sampled"
        return Run(
            order, seed, settings.model_copy(update=changes), "confirmation", label, (split,)
        )

    def _solve_all(self, runner: Runner) -> None:
        if len(self.firsts) == 1:  # In this thread, where a debugger and Ctrl-C find it.
            self._solve(self.problems[0], runner)
            return
        with ThreadPoolExecutor(len(self.firsts)) as threads:
            futures = [threads.submit(self._solve, problem, runner) for problem in self.firsts]
            try:
                for future in futures:
                    future.result()
            except StoppedError:  # The others stop by themselves, each at its best so far.
                raise
            except BaseException:
                runner.close()
                raise

    def _solve(self, problem: Problem, runner: Runner) -> None:
        own = {name: getattr(problem.space.base, name) for name in self.strategy.settings}
        with ExitStack() as previous_winners:
            for member in problem.pool:
                previous_winners.enter_context(keep_previous_winner(member, runner, self.strategy))
            self.strategy.search(problem, runner, **own)
            self._settle(problem, runner)
