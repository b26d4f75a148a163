"""Carry out a plan: a base run and its variants, for each order and seed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.domain.examples import Split
from olora_ray.domain.labels import Label
from olora_ray.execution.runner import Runner
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run, RunResult, RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.studies.ablate.plan import Plan, Variant


@dataclass(frozen=True)
class Ablation:
    """The runs of a plan."""

    plan: Plan
    orders: Sequence[Order]
    settings: Callable[[Order, Mapping[str, Any]], Settings]
    """The base's, with some changes. Another method brings its own defaults."""
    seeds: Sequence[int]
    splits: tuple[Split, ...]

    def check_used(self, names: Iterable[str], where: str) -> None:
        """Each of `names` must act on some run, and each change of a variant on that variant."""
        base, *variants = [self.settings(self.orders[0], {})] + [
            self.settings(self.orders[0], variant.changes) for variant in self.plan.variants
        ]
        for variant, settings in zip(self.plan.variants, variants, strict=True):
            settings.check_used(variant.changes, f"{self.plan.where}: {variant.label}")
        base.check_used(set(names).intersection(*(s.unused for s in variants)), where)

    def examples(self) -> list[Run]:
        """A run of the base and of each variant, on each order."""
        return [
            replace(base, settings=self.settings(base.order, changes))
            for base in self._base_runs()[: len(self.orders)]
            for changes in ({}, *(variant.changes for variant in self.plan.variants))
        ]

    def runs(self, planner: Planner) -> list[Run]:
        """All but those that take their norms from a base run, seed by seed."""
        runs = []
        for base in self._base_runs():
            runs.append(base)
            runs += self._twins(base, planner.plan(base).run_id, None)
        return runs

    def later_stages(self) -> int:
        matched = sum(variant.matches_norms for variant in self.plan.variants)
        return matched * len(self.seeds) * sum(map(len, self.orders))

    def run(self, runner: Runner) -> Iterator[RunSummary]:
        runs = self.runs(runner.planner)
        runner.expect(runs, self.later_stages())
        matched: list[Run] = []
        for outcome in runner.complete(runs):
            if outcome.run.twin_id is None and outcome.status == "complete":
                matched += self._twins(outcome.run, outcome.run_id, outcome)
            yield RunSummary.of(outcome)
        yield from map(RunSummary.of, runner.complete(matched))

    def _base_runs(self) -> list[Run]:
        return [
            Run(order, seed, self.settings(order, {}), "ablation", Label.BASE, self.splits)
            for seed in self.seeds
            for order in self.orders
        ]

    def _twins(self, base: Run, base_id: str, outcome: RunResult | None) -> Iterator[Run]:
        for variant in self.plan.variants:
            if variant.matches_norms == (outcome is not None):
                settings = self._settings(variant, base, outcome)
                if settings != base.settings:
                    yield replace(base, settings=settings, label=variant.label, twin_id=base_id)

    def _settings(self, variant: Variant, base: Run, outcome: RunResult | None) -> Settings:
        changes, position, where = dict(variant.changes), self.plan.position, self.plan.where
        if outcome:
            norms = [result.record.update_norm for result in outcome.results[1:]]
            changes["update_norm"] = norms[position - 1] if position else norms
        if position:
            own = self.settings(base.order, changes).at(position)  # A constraint brings its λs.
            names = "lambda1", "lambda2", *changes
            return base.settings.changed_at(position, {n: own[n] for n in names}, where)
        return self.settings(base.order, changes)
