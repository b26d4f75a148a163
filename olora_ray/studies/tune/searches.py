"""A whole `tune`: the searches side by side, then confirmation and transfer."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TypeVar

from olora_ray.data.orders import Order
from olora_ray.domain.ids import digest
from olora_ray.domain.labels import CONTENDERS, Label
from olora_ray.execution.journal import journal_of
from olora_ray.execution.runner import Runner
from olora_ray.methods.forms import OLORA
from olora_ray.plugins.registry import STRATEGIES
from olora_ray.runs.run import Run, RunSummary
from olora_ray.search.problem import Problem, StoppedError
from olora_ray.studies.session import Identity
from olora_ray.studies.tune import confirmation
from olora_ray.studies.tune.confirmation import SWEEP, Replays
from olora_ray.studies.tune.fresh_seeds import FreshSeeds
from olora_ray.studies.tune.previous_winner import defending

T = TypeVar("T")


def identity_of(
    problems: Sequence[Problem], strategy: str, hashed: object, cells: str | None = None
) -> Identity:
    """The seeds and the budget are no part of what it checks, since more of them extend a study."""
    first = problems[0]
    facts = {
        "strategy": strategy,
        "space": digest([repr(p.space.dimensions()) for p in problems])[:8],
        "kinds": {n: digest(k.base.named())[:8] for n, k in first.space.branches.items()} or None,
        "objective": "pareto" if first.objective.pareto else None,
        "rank_cost": first.objective.rank_cost or None,
        "shared": len(first.published) > 1 or None,
        "match": first.match,
        "keep_share": first.keep_share,
        "cells": cells,
    }
    parts = (strategy, hashed, cells) if cells else (strategy, hashed)
    return Identity(parts, [p.space.base.named() for p in problems], facts)


@dataclass
class SearchPlan:
    """The searches of a study, and the runs that follow them."""

    problems: Sequence[Problem]
    strategy: str
    confirm: FreshSeeds
    replayed: list[RunSummary] = field(default_factory=list)

    @property
    def orders(self) -> list[Order]:
        return [order for problem in self.problems for order in problem.published]

    @property
    def replays(self) -> Replays:
        """Without confirmation, transfer is measured where the search was: no test row is read."""
        if self.confirm.seeds:
            return Replays(self.confirm.seeds, "test")
        return Replays(tuple(self.problems[0].seeds), "validation")

    def known_runs(self) -> list[Run]:
        """Runs that are certain to be asked for."""
        runs = [run for problem in self.problems for run in problem.baseline_runs()]
        for problem in self.problems if self.confirm.seeds else []:
            runs += confirmation.controls(problem, self.replays)
        return runs

    def probes(self) -> list[Run]:
        """Runs at the edges of the spaces, so that what they cannot do is refused beforehand."""
        return [
            run
            for problem in self.problems
            for settings in problem.space.extremes()
            for run in problem.runs(settings, Label.SAMPLE)
        ]

    def most_stages(self) -> int:
        searched = sum((p.streams + 1) * self._stages(p) for p in self.problems)
        return searched + self._stages_after_search()

    def run(self, runner: Runner) -> None:
        spec, base = STRATEGIES[self.strategy], self.problems[0].space.base
        own = {name: getattr(base, name) for name in spec.settings}

        def search(problem: Problem) -> None:
            # `relax` may not look at old tasks, as it would have to in choosing between two.
            with defending(problem, runner, contends=self.strategy != "relax"):
                spec.search(problem, runner, **own)

        baselines = [run for problem in self.problems for run in problem.baseline_runs()]
        runner.expect([], self.most_stages(), like=baselines)
        with journal_of(runner, self.problems):
            self._for_each(runner, search)
        runner.expect([], self._stages_after_search(), like=baselines)
        runs = []
        if self.confirm.seeds and any(problem.winner for problem in self.problems):
            runner.say(f"Confirming on test, with {len(self.confirm.seeds)} fresh seed(s).")
            for contenders in self._for_each(runner, lambda p: self._contenders(p, runner)):
                runs += contenders
        for problem in self.problems:
            runs += confirmation.transfers(problem, self.replays, self.orders)
        first = [run for run in runs if run.seed == self.replays.seeds[0]]
        seeds = replace(self.confirm, seeds=self.replays.seeds)
        self.replayed += seeds.replay(runner, lambda seed: [replace(r, seed=seed) for r in first])

    def _contenders(self, problem: Problem, runner: Runner) -> list[Run]:
        if problem.winner is None:
            return []
        winner, runs = problem.winner[0].run.settings, list[Run]()
        constants = confirmation.best_constants(problem, winner, runner)
        for label, settings in ({Label.WINNER: winner} | constants).items():
            runs += confirmation.found(problem, self.replays, settings, label)
        return [*runs, *confirmation.controls(problem, self.replays)]

    def _for_each(self, runner: Runner, work: Callable[[Problem], T]) -> list[T]:
        with ThreadPoolExecutor(len(self.problems)) as threads:
            futures = [threads.submit(work, problem) for problem in self.problems]
            try:
                return [future.result() for future in futures]
            except StoppedError:  # The others stop by themselves, at their own best so far.
                raise
            except BaseException:
                runner.close()
                raise

    def _stages(self, problem: Problem) -> int:
        return len(problem.seeds) * sum(map(len, problem.published))

    def _stages_after_search(self) -> int:
        stream = sum(map(len, self.orders)) * (self.confirm.most or len(self.replays.seeds))
        stages = (len(self.problems) - 1) * stream
        for problem in self.problems if self.confirm.seeds else []:
            space = problem.space
            only_olora = space.base.is_olora and OLORA.keys().isdisjoint(space.names)
            contenders = len(CONTENDERS) - only_olora
            stages += contenders * self.confirm.most * sum(map(len, problem.published))
            has_constants = self.strategy == "stagewise" and problem.streams >= 2 * len(SWEEP)
            is_swept = has_constants and "lambda1" in space.rules and not space.branches
            stages += (2 - only_olora - is_swept) * len(SWEEP) * self._stages(problem)
        return stages
