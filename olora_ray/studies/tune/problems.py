"""From the arguments of `tune` to its strategy, and the problems that the strategy is given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.methods.forms import OLORA
from olora_ray.plugins.registry import STRATEGIES
from olora_ray.plugins.specs import StrategySpec
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SPACES, names_in
from olora_ray.search import strategies  # noqa: F401 (Importing it registers them.)
from olora_ray.search.objective import Objective
from olora_ray.search.problem import Problem
from olora_ray.search.space.reading import read_space
from olora_ray.search.space.space import Space
from olora_ray.studies.arguments import TuneArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.utils.errors import InputError, choose
from olora_ray.utils.text import listed

_WHOLE_SCHEDULES = "joint"
"""The default strategy under `--objective pareto` and `--shared`."""
_ANY_METHOD = {"learning_rate": {"log": [3e-5, 3e-2]}}
"""The space of a method that names none."""


def choose_strategy(arguments: TuneArguments, settings: Settings) -> tuple[str, StrategySpec]:
    """Return the strategy's name and spec, and refuse any flag that it would not read."""
    given = {
        "objective": "--objective pareto" if arguments.objective == "pareto" else None,
        "shared": "--shared" if arguments.shared else None,
        "keep_share": "--keep-share" if arguments.keep_share else None,
        "cells": "--cells" if arguments.cells else None,
        "match": "--match" if arguments.match else None,
        "rank_cost": "--rank-cost" if arguments.rank_cost else None,
    }
    needs_whole_schedules = given["objective"] or given["shared"]
    default = _WHOLE_SCHEDULES if needs_whole_schedules else settings.method_spec.strategy
    name = choose(arguments.strategy or default, STRATEGIES, "strategy", "--strategy")
    for keyword, flag in given.items():
        if flag and keyword not in STRATEGIES[name].flags:
            others = " or ".join(key for key, spec in STRATEGIES.items() if keyword in spec.flags)
            raise InputError(f"{flag} works with --strategy {others}, not with {name}.")
    return name, STRATEGIES[name]


def make_problems(
    arguments: TuneArguments, inputs: Inputs, orders: Sequence[Order], strategy: StrategySpec
) -> list[Problem]:
    """Make one problem for each order, or a single one where the orders are searched as one."""
    if strategy.chooses_order:  # The first order only supplies the tasks.
        orders_by_problem: list[Sequence[Order]] = [orders[:1]]
    else:
        orders_by_problem = [orders] if arguments.shared else [[order] for order in orders]
    problems = [_problem(arguments, inputs, own, strategy) for own in orders_by_problem]
    for problem in problems:
        _check(problem)
        strategy.check(problem)
    if strategy.pools_orders:
        _pool(problems)
    return problems


def _pool(problems: Sequence[Problem]) -> None:
    """Give each problem the later ones that hold the same tasks, to be searched together.

    A ramp or a step belongs to the positions of one order, so such a space pools nothing.
    """
    by_tasks = defaultdict(list)
    for problem in problems:
        kinds = problem.space.branches.values() or [problem.space]
        if all(rule.shape in ("free", "constant") for k in kinds for rule in k.rules.values()):
            by_tasks[frozenset(problem.order.tasks)].append(problem)
    for first, *others in by_tasks.values():
        first.others = others


def _problem(
    arguments: TuneArguments, inputs: Inputs, orders: Sequence[Order], strategy: StrategySpec
) -> Problem:
    spaces = {order: _space(arguments, inputs, order, orders[0]) for order in orders}
    space = spaces[orders[0]]
    problem = Problem(
        space,
        published={order: _published(own.base, order) for order, own in spaces.items()},
        seeds=inputs.seeds(),
        streams=arguments.trials or inputs.preset.trials,
        objective=Objective(
            pareto=arguments.objective == "pareto", rank_cost=arguments.rank_cost or 0.0
        ),
        match="position" if arguments.match == "position" else "name",
        keep_share=arguments.keep_share or Problem.keep_share,
        earlier_tasks=len(inputs.origin.past.learned) if inputs.origin else 0,
    )
    races = strategy.races_kinds and space.branches
    if arguments.cells == "least" or (races and space.base.matrix == "diagonal"):
        problem.constant_matrix = "diagonal"
    return problem


def _space(arguments: TuneArguments, inputs: Inputs, order: Order, first: Order) -> Space:
    """Lay the search space on one order. The default space is that of the `first` order."""
    base = inputs.settings(order)
    given = arguments.space
    base.check_used(inputs.pinned, "--set")
    if given is not None:
        source = given if isinstance(given, Mapping) else str(given)
        space = read_space(source, order, base, inputs.pinned)
        named = {name for settings in space.extremes() for name in settings.constraint}
        own = {
            k: v for k, v in inputs.preset.for_constraints(named).items() if k not in inputs.pinned
        }
        return read_space(source, order, base.updated(own, ""), inputs.pinned) if own else space
    space = read_space(_default_space(base, first), order, base, inputs.pinned)
    has_own_rate = "learning_rate" in inputs.preset.by_method.get(base.method, {})
    rate = base.learning_rate[-1] if has_own_rate else None
    return space.around("lambda1", base.own_weight).around("learning_rate", rate)


def _default_space(base: Settings, order: Order) -> str | Mapping[str, Any]:
    method, shipped = base.method_spec, names_in(SPACES)
    if method.published_schedules and not method.space:
        return f"order{order.name}" if f"order{order.name}" in shipped else "default"
    if not method.plugin and base.method in shipped:
        return str(base.method)
    return method.space or _ANY_METHOD


def _published(base: Settings, order: Order) -> Settings:
    """Return the baseline of a search: O-LoRA as published, or another method's defaults."""
    values = published(order) if base.method_spec.published_schedules else {}
    return base.updated(OLORA | values, "").fitted(order, "")


def check_weighs_earlier_tasks(planned: PlannedRun, settings: Settings) -> None:
    """Refuse a search that could neither score nor forecast what it does to an earlier task."""
    known = {evaluation.task for evaluation in planned.evaluations[0]}
    known |= {
        t for one in (planned.foresight.protected if planned.foresight else ()) for t in one.tasks
    }
    if unknown := [task for task in planned.past.learned if task not in known]:
        ways = "Put their files back into --data"
        if settings.has_one_lora:
            ways += ", or go on from a run that kept statistics, as kfac and forecast=true do"
        raise InputError(
            f"--after: no validation rows or statistics of {listed(unknown)} are at hand, so a "
            f"search could not see what it forgets.\n{ways}. Or choose the settings, and use train."
        )


def _check(problem: Problem) -> None:
    base = problem.space.base
    if not base.validation_rows:
        raise InputError(
            "validation_rows is 0, but a search chooses on validation rows.\n"
            "Set it to 1 or more. Without train_rows, confirmation trains on all rows anyway."
        )
    if any(len(order) != len(problem.order) for order in problem.published):
        raise InputError(f"--shared: {problem.name} differ in length, so no schedule fits all.")
    if problem.objective.pareto and problem.earlier_tasks + len(problem.order) < 2:
        raise InputError("--objective pareto: forgetting needs at least 2 tasks, and there is 1.")
    if problem.objective.pareto and base.method_spec.all_at_once:
        raise InputError(f"--objective pareto: {base.method} is one stage, so it cannot forget.")
    if problem.objective.rank_cost:
        base.check_used(["rank"], "--rank-cost")
