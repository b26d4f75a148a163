"""The work of `tune`."""

import logging
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli import findings, sequencing
from olora_ray.cli.choices import Choices
from olora_ray.cli.conduct import Study
from olora_ray.cluster.connection import open_cluster
from olora_ray.data.catalogue import Order
from olora_ray.errors import InputError
from olora_ray.methods.forms import OLORA
from olora_ray.search.objective import Objective
from olora_ray.search.problem import Problem
from olora_ray.search.race import entrant_count
from olora_ray.search.stagewise import ROUND
from olora_ray.search.strategies import CURRICULUM
from olora_ray.search.tuning import Tuning
from olora_ray.settings.schedule import published
from olora_ray.settings.space_file import read_space

log = logging.getLogger(__name__)


def tune(arguments: Namespace) -> None:
    pareto = arguments.objective == "pareto"
    strategy = arguments.strategy or ("joint" if pareto or arguments.shared else None)
    if strategy != "joint" and (pareto or arguments.shared):
        flag = "--objective pareto" if pareto else "--shared"
        raise InputError(f"{flag} works with --strategy joint, not with {strategy}.")
    if arguments.keep_share is not None and strategy != "relax":
        raise InputError("--keep-share has no effect without --strategy relax.")
    with open_cluster() as cluster:
        choices = Choices.of(arguments, cluster)
        orders = choices.orders()
        strategy = strategy or choices.settings(orders[0]).about.strategy
        if strategy == CURRICULUM:
            problem = _problem(choices, orders[:1], strategy)
            sequencing.conduct(problem, choices, cluster, orders, _confirm(choices, orders))
            return
        groups = [orders] if arguments.shared else [[order] for order in orders]
        problems = [_problem(choices, group, strategy) for group in groups]
        tuning = Tuning(problems, strategy, _confirm(choices, orders))
        identity = [
            (*p.space.identity(), p.seeds, p.objective, p.match, p.keep_share) for p in problems
        ]
        study = Study("tune", choices, cluster, orders, strategy, identity)
        known, streams = tuning.known_runs(), problems[0].streams
        constants = max(min(streams // 2 - 1, ROUND), entrant_count(problems[0]), 1)
        at_once = {"stagewise": constants, "joint": ROUND, "relax": 1}
        log.info("Strategy %s, with a budget of %d streams for each search.", strategy, streams)
        if not study.conduct(
            tuning.run,
            known,
            parallel=at_once[strategy] * len(orders) * len(problems[0].seeds),
            unknown=tuning.most_stages() - sum(len(run.order) for run in known),
            probes=tuning.probes(),
        ):
            return
    findings.announce(tuning, study, choices)


def _problem(choices: Choices, orders: Sequence[Order], strategy: str) -> Problem:
    arguments, first = choices.arguments, orders[0]
    spaces, baselines = {}, {}
    for order in orders:
        base = choices.settings(order)
        base.check_used(choices.pinned, "--set")
        name = arguments.space or _own_space(base.method, first)
        space = read_space(name, order, base, choices.pinned)
        weight = None if arguments.space else base.own_weight
        spaces[order] = space.around(weight) if weight else space
        paper = OLORA | published(order, method=base.method)
        baselines[order] = space.base.updated(paper, "").fitted(order, "")
    problem = Problem(
        spaces[first],
        baselines,
        choices.seeds(),
        arguments.trials or choices.preset.trials,
        Objective(arguments.objective == "pareto", arguments.rank_cost or 0.0),
        arguments.match or "name",
        arguments.keep_share or Problem.keep_share,
    )
    if strategy == "stagewise" and problem.space.branches and base.matrix == "diagonal":
        problem.constant_matrix = "diagonal"
    if any(len(order) != len(first) for order in orders):
        raise InputError(f"--shared: {problem.name} differ in length, so no schedule fits all.")
    if problem.objective.pareto and len(first) < 2:
        raise InputError("--objective pareto: forgetting needs at least 2 tasks, and there is 1.")
    if problem.objective.pareto and base.about.all_at_once:
        raise InputError(f"--objective pareto: {base.method} is one stage, so it cannot forget.")
    if arguments.rank_cost:
        base.check_used(["rank"], "--rank-cost")
    if problem.space.branches and strategy in ("relax", CURRICULUM):
        raise InputError(
            f"--strategy {strategy} works with one kind of constraint, but {problem.space.where} "
            "has several.\nChoose one with --set constraint=NAME, or use stagewise or joint."
        )
    if strategy == "relax" and not any(
        "lambda1" in problem.space.free_at(p) for p in problem.space.positions
    ):
        raise InputError(
            "--strategy relax needs a range for lambda1 at each task.\n"
            f"{problem.space.where} has none, or --set overrides it."
        )
    if strategy == "relax" and problem.streams < 2:
        raise InputError("--trials is 1, but --strategy relax needs 2: one is unconstrained.")
    return problem


def _own_space(method: str, order: Order) -> str:
    if method != "olora":
        return method
    return f"order{order.name}" if order.name in ("4", "5", "6") else "default"


def _confirm(choices: Choices, orders: Sequence[Order]) -> int:
    asked = choices.arguments.confirm
    if asked != 0 and (task := choices.untested(orders)):
        if asked:
            raise InputError(f"--confirm {asked} scores on test, but {task} has no test rows.")
        log.info("%s has no test rows, so the winner will not be confirmed.", task)
        return 0
    return choices.preset.confirm if asked is None else int(asked)
