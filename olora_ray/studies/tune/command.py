"""`tune`: a search for each order, or one for all."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.execution.ray.cluster import open_cluster
from olora_ray.methods.forms import OLORA
from olora_ray.plugins.registry import STRATEGIES
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SPACES, names_in
from olora_ray.search import strategies  # noqa: F401 (Importing it registers them.)
from olora_ray.search.objective import Objective
from olora_ray.search.problem import Problem
from olora_ray.search.space.reading import read_space
from olora_ray.studies.arguments import TuneArguments
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.session import Experiment
from olora_ray.studies.study import Study
from olora_ray.studies.tune import curriculum
from olora_ray.studies.tune import output as tune_output
from olora_ray.studies.tune.curriculum import CURRICULUM
from olora_ray.studies.tune.fresh_seeds import AUTO_SEEDS, FreshSeeds
from olora_ray.studies.tune.searches import SearchPlan, identity_of
from olora_ray.utils.errors import InputError, choose

_ANY_METHOD = {"learning_rate": {"log": [3e-5, 3e-2]}}

log = logging.getLogger(__name__)


def tune(arguments: TuneArguments) -> Study:
    asked = _asked_strategy(arguments)
    with open_cluster() as cluster:
        options = RunOptions.of(arguments, cluster)
        orders = options.orders()
        strategy = asked or options.settings(orders[0]).method_spec.strategy
        if arguments.cells and strategy != "stagewise":
            raise InputError(f"--cells has no effect on --strategy {strategy}, only on stagewise.")
        if strategy == CURRICULUM:
            problem = _problem(arguments, options, orders[:1], strategy)
            confirm = _confirm(arguments, options, orders)
            return curriculum.choose_order(arguments, problem, options, cluster, orders, confirm)
        spec = STRATEGIES.find(strategy, "--strategy")
        groups = [orders] if arguments.shared else [[order] for order in orders]
        problems = [_problem(arguments, options, group, strategy) for group in groups]
        for problem in problems:
            spec.check(problem)
        plan = SearchPlan(problems, strategy, _confirm(arguments, options, orders))
        searches = [
            (*p.space.identity(), p.seeds, p.objective, p.match, p.keep_share) for p in problems
        ]
        cells = None if arguments.cells == "rounds" else arguments.cells
        known, probes, first = plan.known_runs(), plan.probes(), problems[0]
        identity = identity_of(problems, strategy, searches, cells)
        experiment = Experiment("tune", options, cluster, orders, identity, [*known, *probes], spec)
        for problem in problems:
            problem.in_rounds = cells != "all" and experiment.folder.allows_rounds
        log.info(
            "Strategy %s, with a budget of %d streams for each search.", strategy, first.streams
        )
        if not experiment.run(
            plan.run,
            known,
            parallel=spec.parallel(first) * len(orders) * len(first.seeds),
            unknown=plan.most_stages() - sum(len(run.order) for run in known),
            probes=probes,
        ):
            return experiment.planned()
    return tune_output.conclude(plan, experiment, options)


def _asked_strategy(arguments: TuneArguments) -> str | None:
    pareto, strategy = arguments.objective == "pareto", None
    if arguments.strategy is not None:
        strategy = choose(arguments.strategy, [*STRATEGIES, CURRICULUM], "strategy", "--strategy")
    if pareto or arguments.shared:
        strategy = strategy or "joint"
        if strategy in ("stagewise", "relax", CURRICULUM):
            flag = "--objective pareto" if pareto else "--shared"
            raise InputError(f"{flag} works with --strategy joint, not with {strategy}.")
    if arguments.keep_share is not None and strategy != "relax":
        raise InputError("--keep-share has no effect without --strategy relax.")
    return strategy


def _problem(
    arguments: TuneArguments, options: RunOptions, orders: Sequence[Order], strategy: str
) -> Problem:
    first, given = orders[0], arguments.space
    spaces, baselines = {}, {}
    for order in orders:
        base = options.settings(order)
        base.check_used(options.pinned, "--set")
        source = _default_space(base, first) if given is None else given
        source = source if isinstance(source, Mapping) else str(source)
        space = read_space(source, order, base, options.pinned)
        if given is None:
            rate = options.preset.by_method.get(base.method, {}).get("learning_rate")
            space = space.around("lambda1", base.own_weight).around("learning_rate", rate)
        spaces[order] = space
        paper = OLORA | published(order, method=base.method)
        baselines[order] = space.base.updated(paper, "").fitted(order, "")
    problem = Problem(
        spaces[first],
        baselines,
        options.seeds(),
        arguments.trials or options.preset.trials,
        Objective(arguments.objective == "pareto", arguments.rank_cost or 0.0),
        "position" if arguments.match == "position" else "name",
        arguments.keep_share or Problem.keep_share,
    )
    races = strategy == "stagewise" and problem.space.branches
    if arguments.cells == "least" or (races and base.matrix == "diagonal"):
        problem.constant_matrix = "diagonal"
    if any(len(order) != len(first) for order in orders):
        raise InputError(f"--shared: {problem.name} differ in length, so no schedule fits all.")
    if problem.objective.pareto and len(first) < 2:
        raise InputError("--objective pareto: forgetting needs at least 2 tasks, and there is 1.")
    if problem.objective.pareto and base.method_spec.all_at_once:
        raise InputError(f"--objective pareto: {base.method} is one stage, so it cannot forget.")
    if arguments.rank_cost:
        base.check_used(["rank"], "--rank-cost")
    return problem


def _default_space(base: Settings, order: Order) -> str | Mapping[str, Any]:
    if base.method == "olora":
        return f"order{order.name}" if order.name in ("4", "5", "6") else "default"
    is_shipped = not base.method_spec.plugin and base.method in names_in(SPACES)
    return base.method if is_shipped else base.method_spec.space or _ANY_METHOD


def _confirm(arguments: TuneArguments, options: RunOptions, orders: Sequence[Order]) -> FreshSeeds:
    asked = arguments.confirm
    if arguments.max_seeds and asked != "auto":
        raise InputError("--max-seeds has no effect without --confirm auto.")
    if asked != 0 and (task := options.untested(orders)):
        if asked:
            raise InputError(f"--confirm {asked} scores on test, but {task} has no test rows.")
        log.info("%s has no test rows, so the winner will not be confirmed.", task)
        asked = 0
    if asked == "auto":
        least, most = AUTO_SEEDS[0], arguments.max_seeds or AUTO_SEEDS[1]
    else:
        least = most = options.preset.confirm if asked is None else asked
    return FreshSeeds.of(least, most, arguments.margin, options.seeds())
