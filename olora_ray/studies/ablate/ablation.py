"""The runs of a plan: a base run and its variants, for each order and seed."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.domain.labels import Label
from olora_ray.execution.runner import Runner
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.studies import sizing
from olora_ray.studies.ablate.plan import Plan, Variant
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.naming import VARIANT, Identity
from olora_ray.studies.orders import OrderChoice
from olora_ray.studies.sizing import Workload
from olora_ray.utils.errors import choose

log = logging.getLogger(__name__)


class Ablation:
    """Carries out a plan, or the part of it that `--only` names."""

    def __init__(self, plan: Plan, inputs: Inputs, only: Sequence[str] = ()) -> None:
        self._plan, self._inputs = plan, inputs
        self.orders = inputs.orders(OrderChoice(plan.where, plan.orders, plan.tasks))
        for order in self.orders:
            plan.check_fits(order)
        self.splits = inputs.splits(self.orders, self._settings(self.orders[0]))
        stands_for = _first_labels(plan.variants)
        self.labels = list(dict.fromkeys(stands_for.values()))
        """The labels of the whole plan, the base's first."""
        chosen = [
            stands_for.get(label) or stands_for[choose(label, stands_for, "variant", "--only")]
            for label in only
        ]
        self._chosen = set(chosen or self.labels)
        self._variants = [variant for variant in plan.variants if variant.label in self._chosen]
        self._check_settings_act()

    def identity(self) -> Identity:
        """Describe the whole plan, so that every part of it goes into the same study."""
        named = [self._settings(order).named() for order in self.orders]
        variants = self._plan.variants
        spelled = [ids.spell_variant(v.label, v.changes, v.matches_norms) for v in variants]
        facts = {VARIANT + variant.label: variant.changes for variant in variants}
        fingerprint = ids.ablation_fingerprint(named, spelled)
        return Identity("ablate", self.orders, fingerprint, named, facts, self._plan.name)

    def examples(self) -> list[Run]:
        """Return a run of the base and of every variant of the plan, on each order."""
        return [
            replace(base, settings=self._settings(base.order, changes))
            for base in self._base_runs()[: len(self.orders)]
            for changes in ({}, *(variant.changes for variant in self._plan.variants))
        ]

    def workload(self, planner: Planner) -> Workload:
        """Describe the runs that are known beforehand, and count the stages of the others."""
        sizing.check(self.examples(), planner, self._inputs)
        runs = self._first_runs(planner)
        return Workload(runs, parallel=len(runs), unknown_stages=self._norm_matched_stages())

    def run(self, runner: Runner) -> None:
        """Do the runs that are known beforehand, then those that copy their twin's norms."""
        runs = self._first_runs(runner.planner)
        runner.expect(runs, self._norm_matched_stages())
        twins = [s for s in runner.complete(runs) if s.run.twin_id is None and s.error is None]
        runner.complete([run for twin in twins for run in self._norm_matched(twin)])

    def _first_runs(self, planner: Planner) -> list[Run]:
        """List, seed by seed, all runs but those that take their norms from a base run."""
        runs: list[Run] = []
        plain = [variant for variant in self._variants if not variant.matches_norms]
        for base in self._base_runs():
            base_id = planner.plan(base).run_id
            variants = [self._variant_of(base, base_id, v, v.changes) for v in plain]
            differing = [run for run in variants if run.settings != base.settings]
            # The base run also gives others their norms, and stands for a variant that equals it.
            needs_base = Label.BASE in self._chosen or len(differing) < len(self._variants)
            runs += [base, *differing] if needs_base else differing
        return runs

    def _norm_matched(self, twin: RunSummary) -> Iterator[Run]:
        """Yield the variants that copy the update norms of this base run."""
        position = self._plan.position
        norms = list(twin.update_norms)
        for variant in self._variants:
            if variant.matches_norms:
                changes = variant.changes | {
                    "update_norm": norms[position - 1] if position else norms
                }
                yield self._variant_of(twin.run, twin.run_id, variant, changes)

    def _norm_matched_stages(self) -> int:
        count = sum(variant.matches_norms for variant in self._variants)
        return count * sum(len(base.order) for base in self._base_runs())

    def _base_runs(self) -> list[Run]:
        return [
            Run(order, seed, self._settings(order), "ablation", Label.BASE, self.splits)
            for seed in self._inputs.seeds(self._plan.seeds)
            for order in self.orders
        ]

    def _variant_of(
        self, base: Run, base_id: str, variant: Variant, changes: Mapping[str, Any]
    ) -> Run:
        settings = self._settings(base.order, changes)
        if position := self._plan.position:
            values = settings.at(position)
            names = "lambda1", "lambda2", *changes  # A constraint brings its own λ values.
            at_position = {name: values[name] for name in names}
            settings = base.settings.changed_at(position, at_position, self._plan.where)
        return replace(base, settings=settings, label=variant.label, twin_id=base_id)

    def _settings(self, order: Order, changes: Mapping[str, Any] | None = None) -> Settings:
        """Return the base's settings with some changes. Another method brings its own defaults."""
        base, where = self._plan.base, self._plan.where
        return self._inputs.settings(
            order, (base, f"{where}: base"), variant=(changes or {}, where)
        )

    def _check_settings_act(self) -> None:
        """Refuse a change that does not act on its variant, and a `--set` that acts on no run."""
        idle = set(self._inputs.pinned)
        for variant in self._plan.variants:
            settings = self._settings(self.orders[0], variant.changes)
            settings.check_used(variant.changes, f"{self._plan.where}: {variant.label}")
            idle &= settings.unused
        self._settings(self.orders[0]).check_used(idle, "--set")


def _first_labels(variants: Sequence[Variant]) -> dict[str, str]:
    """Map each label, the base's too, to that of the first variant with the same changes."""
    firsts: dict[object, str] = {}
    labels = {str(Label.BASE): str(Label.BASE)}
    for variant in variants:
        labels[variant.label] = first = firsts.setdefault(variant.meaning, variant.label)
        if first != variant.label:
            log.info("The variant %s is the same as %s, and runs as that.", variant.label, first)
    return labels
