"""The best constant schedules, which a winner has to beat for its search to have been worth it."""

from collections.abc import Sequence

from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.methods.forms import OLORA
from olora_ray.runs.settings import Settings
from olora_ray.search.constants import label_of
from olora_ray.search.problem import (
    Executor,
    Pending,
    Problem,
    TrialResult,
    is_complete,
    wait_for_all,
)
from olora_ray.search.space.space import WEIGHTS, Space

SWEEP = (5.0, 0.5, 50.0)
"""The constant values of O-LoRA's λ1 that are tried where no range for it is searched."""


def best_constants(problem: Problem, winner: Settings, executor: Executor) -> dict[Label, Settings]:
    """Find the best constant of the winner's constraint, and also of O-LoRA's if that differs.

    Both are chosen on validation, and the weakest wins a tie. Where the search has tried too few
    constants, more are trained. Those that lie in the space join the problem's trials.
    """
    space, order = problem.space.kind_of(winner), problem.order
    constants = [
        trial
        for trial in problem.ended
        if label_of(trial[0].run.settings) == Label.CONSTANT and trial[0].run.until is None
    ]
    own = [
        trial
        for trial in constants
        if problem.space.kind_of(trial[0].run.settings) is space
        and _form(trial[0].run.settings) == _form(winner)
    ]
    wanted = {Label.BEST_CONSTANT: (own, _three_strengths(space, winner, order))}
    if not winner.is_olora:
        sweep = [with_constant_lambda1(problem.published[order], order, value) for value in SWEEP]
        of_olora = [trial for trial in constants if trial[0].run.settings.is_olora]
        wanted[Label.BEST_OLORA_CONSTANT] = of_olora, sweep
    # All sweeps are started before any is waited for, so that they train side by side.
    pending = {label: _submit(problem, executor, *pair) for label, pair in wanted.items()}
    best = {}
    for label, (searched, _) in wanted.items():
        swept = wait_for_all(executor, pending[label])
        for trial in swept:
            executor.record(trial)
            executor.release(trial, keep=problem.winner or [])
            if problem.space.contains(trial[0].run.settings):
                problem.ended.append(trial)
        if whole := sorted(filter(is_complete, [*searched, *swept]), key=_strength):
            best[label] = max(whole, key=problem.objective.value)[0].run.settings
    return best


def _submit(
    problem: Problem, executor: Executor, searched: Sequence[TrialResult], sweep: Sequence[Settings]
) -> list[Pending]:
    """Submit the constants of `sweep` that are new, unless enough have been tried."""
    if len(set(map(_strength, searched))) >= len(SWEEP):
        return []
    known = {executor.stage_ids(trial[0].run)[-1] for trial in searched}
    trials = [
        problem.runs(settings, Label.SWEEP, role="confirmation", matrix=problem.constant_matrix)
        for settings in sweep
    ]
    by_last_stage = {executor.stage_ids(runs[0])[-1]: runs for runs in trials}
    new = [runs for last, runs in by_last_stage.items() if last not in known]
    executor.require_weights([run for runs in new for run in runs])  # `clean` keeps these runs.
    return list(map(executor.submit, new))


def with_constant_lambda1(settings: Settings, order: Order, lambda1: float) -> Settings:
    """Give every task this λ1, and λ2 = 0."""
    return settings.updated({"lambda1": lambda1, "lambda2": 0.0}, "").fitted(order, "")


def _three_strengths(space: Space, winner: Settings, order: Order) -> list[Settings]:
    """Make three constants of the winner's constraint, from its range or around its default."""
    if "lambda1" in winner.unused:
        return []
    form = _form(winner)
    if any(key in space.rules for key in WEIGHTS):
        rungs = [space.settings(point) for point in space.ladder()[: len(SWEEP)]]
        return [with_constant_lambda1(s.updated(form, ""), order, s.lambda1[-1]) for s in rungs]
    base = space.base.updated(form, "")
    if base.own_weight:
        values = [base.own_weight * factor for factor in (1, 0.1, 10)]
    else:
        scale = base.method_spec.defaults.get("lambda1", SWEEP[1]) / SWEEP[1]
        values = [scale * value for value in SWEEP]
    return [with_constant_lambda1(base, order, value) for value in values]


def _form(settings: Settings) -> dict[str, object]:
    """Return the settings that say which constraint is at work, without its strength."""
    return {key: getattr(settings, key) for key in OLORA}


def _strength(trial: TrialResult) -> tuple[tuple[float, ...], ...]:
    return tuple(getattr(trial[0].run.settings, key) for key in WEIGHTS)
