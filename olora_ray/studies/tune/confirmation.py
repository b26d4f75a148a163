"""The best of many noisy runs is partly luck. So it is replayed on fresh seeds, on test."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from olora_ray.data.orders import Order
from olora_ray.domain.examples import Split
from olora_ray.domain.labels import TRANSFERRED, Label
from olora_ray.methods.forms import OLORA
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import Executor, Problem, TrialResult, is_complete, wait_for_all
from olora_ray.search.space.space import WEIGHTS, Space
from olora_ray.utils.errors import InputError

SWEEP = (5.0, 0.5, 50.0)
"""Constant values of O-LoRA's λ1, where no range for it is searched."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replays:
    """The seeds and the split on which schedules are run again after a search."""

    seeds: tuple[int, ...]
    split: Split

    def of(self, order: Order, settings: Settings, label: str) -> list[Run]:
        return [Run(order, s, settings, "confirmation", label, (self.split,)) for s in self.seeds]


def controls(problem: Problem, replays: Replays) -> Iterator[Run]:
    """The contenders that are known before the search."""
    for order, published in problem.published.items():
        yield from replays.of(order, published, Label.PUBLISHED)
        if "lambda1" not in published.unused:
            yield from replays.of(order, _constant(published, order, 0.0), Label.UNCONSTRAINED)


def found(problem: Problem, replays: Replays, settings: Settings, label: str) -> Iterator[Run]:
    for order in problem.published:
        yield from replays.of(order, _as_asked(problem, problem.on(order, settings)), label)


def transfers(problem: Problem, replays: Replays, orders: Sequence[Order]) -> Iterator[Run]:
    """The winner of a search, on the orders that it was not found on."""
    for order in orders:
        if problem.winner and order not in problem.published:
            try:
                settings = _as_asked(problem, problem.on(order, problem.winner[0].run.settings))
            except InputError:
                log.info("The winner of %s does not fit the tasks of %s.", problem.name, order)
                continue
            yield from replays.of(order, settings, TRANSFERRED + problem.order.name)


def best_constants(problem: Problem, winner: Settings, executor: Executor) -> dict[Label, Settings]:
    """By label: that of the winner's own constraint and, if it is another, that of O-LoRA.

    They are chosen on validation. One of which the search has tried too few gets a sweep first.
    """
    space = problem.space.kind_of(winner)
    tried = [
        t for t in problem.ended if t[0].run.label == Label.CONSTANT and t[0].run.until is None
    ]
    own = [t for t in tried if problem.space.kind_of(t[0].run.settings) is space]
    own = [t for t in own if _form(t[0].run.settings) == _form(winner)]
    rivals = {Label.BEST_CONSTANT: (own, _sweep(space, winner, problem.order))}
    if not winner.is_olora:
        published = problem.published[problem.order]
        sweep = [_constant(published, problem.order, value) for value in SWEEP]
        rivals[Label.BEST_OLORA_CONSTANT] = [t for t in tried if t[0].run.settings.is_olora], sweep
    pending = {
        label: [executor.submit(runs) for runs in _missing(problem, executor, *rival)]
        for label, rival in rivals.items()
    }
    best = {}
    for label, (constants, _) in rivals.items():
        for swept in wait_for_all(executor, pending[label]):
            executor.record(swept)
            executor.release(swept)
            constants.append(swept)
        if whole := sorted(filter(is_complete, constants), key=_strength):
            best[label] = max(whole, key=problem.objective.value)[0].run.settings
    return best


def _form(settings: Settings) -> dict[str, object]:
    return {key: getattr(settings, key) for key in OLORA}


def _strength(tried: TrialResult) -> tuple[tuple[float, ...], ...]:
    return tuple(getattr(tried[0].run.settings, key) for key in WEIGHTS)


def _missing(
    problem: Problem,
    executor: Executor,
    constants: Sequence[TrialResult],
    sweep: Sequence[Settings],
) -> list[list[Run]]:
    if len(set(map(_strength, constants))) >= len(SWEEP):
        return []
    known = {executor.stage_ids(tried[0].run)[-1] for tried in constants}
    bundles = [
        problem.runs(settings, Label.SWEEP, role="confirmation", matrix=problem.constant_matrix)
        for settings in sweep
    ]
    by_last_stage = {executor.stage_ids(runs[0])[-1]: runs for runs in bundles}
    return [runs for last, runs in by_last_stage.items() if last not in known]


def _sweep(space: Space, winner: Settings, order: Order) -> list[Settings]:
    """Three strengths of the winner's constraint."""
    if "lambda1" in winner.unused:
        return []
    form = _form(winner)
    if any(key in space.rules for key in WEIGHTS):
        rungs = [space.settings(point) for point in space.ladder()[: len(SWEEP)]]
        return [_constant(s.updated(form, ""), order, s.lambda1[-1]) for s in rungs]
    base = space.base.updated(form, "")
    if base.own_weight:
        return [_constant(base, order, base.own_weight * factor) for factor in (1, 0.1, 10)]
    scale = base.method_spec.defaults.get("lambda1", SWEEP[1]) / SWEEP[1]
    return [_constant(base, order, scale * value) for value in SWEEP]


def _constant(settings: Settings, order: Order, lambda1: float) -> Settings:
    return settings.updated({"lambda1": lambda1, "lambda2": 0.0}, "").fitted(order, "")


def _as_asked(problem: Problem, settings: Settings) -> Settings:
    base = problem.space.base
    return settings.model_copy(update={"matrix": base.matrix, "watch": base.watch})
