"""`tune`: search, confirm the winner on fresh seeds, and say how it held up."""

import logging

from olora_ray.execution.opening import open_backend
from olora_ray.runs.shipped import SPACES, names_in
from olora_ray.studies import labels
from olora_ray.studies.arguments import TuneArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.studies.session import Session
from olora_ray.studies.study import Study
from olora_ray.studies.tune import problems, spaces
from olora_ray.studies.tune.fresh_seeds import FreshSeeds
from olora_ray.studies.tune.order_search import OrderSearch
from olora_ray.studies.tune.schedule_search import ScheduleSearch
from olora_ray.studies.tune.search import Search
from olora_ray.utils.text import counted

log = logging.getLogger(__name__)


@with_plugins
def tune(arguments: TuneArguments) -> Study:
    """Search for the best settings or order, confirm the winner, and sum up the study."""
    with open_backend(local=arguments.local) as backend:
        inputs = Inputs.of(arguments, backend)
        search = _search(arguments, inputs)
        session = Session(
            inputs,
            search.identity(),
            search.examples(),
            search.strategy,
            adaptive=arguments.confirm == "auto",
        )
        search.continue_in(session.folder)
        log.info(
            "Strategy %s. Each search may cost as much as %s through all its tasks.",
            search.name,
            counted(search.problems[0].streams, "run"),
        )
        is_users_own = arguments.space is not None and str(arguments.space) not in names_in(SPACES)
        for problem in search.firsts:
            planned = session.planner.draft(problem.baseline_runs()[0])  # Bad data is said first.
            problems.check_weighs_earlier_tasks(planned, problem.space.base)
            spaces.check_ranges_act(problem, session.planner, is_users_own=is_users_own)
            if problem.others:
                names = ", ".join(member.order.name for member in problem.pool)
                log.info("Orders %s hold the same tasks, so they share budget and evidence.", names)
        for line in spaces.description(search.problems[0], races_kinds=search.strategy.races_kinds):
            log.info("%s", line)
        with session.running(search.workload()) as runner:
            search.run(runner)
    if arguments.dry_run:
        return session.dry_study()

    winners = search.save_winners(session)
    found = {order: best.run_id for order, best in winners.items()}
    if session.was_stopped:  # A search that is cut short replaces no winner.
        session.end((session.folder.winners or found) if found else {})
    else:
        session.end(found, failure=None if found else _why_no_winner(runner.recorder.first_error))
    report = session.report(search.fresh_seeds.margin, has_new_winner=bool(winners))
    paragraphs = search.paragraphs(session, winners, report, runner.completed)
    first = search.problems[0]
    if winners and (changes := labels.changes_of_recipe(inputs, first.order, first.space.base)):
        paragraphs.append(f"All runs have {', '.join(changes)}, the published schedule's too.")
    return session.summed_up(paragraphs, report, winners)


def _why_no_winner(cause: str | None) -> str:
    if cause is None:
        return "no trial reached the end of the order, so there is no winner. Raise --trials."
    return f"every trial failed, so there is no winner. The first: {cause}"


def _search(arguments: TuneArguments, inputs: Inputs) -> Search:
    orders = inputs.orders()
    name, strategy = problems.choose_strategy(arguments, inputs.settings(orders[0]))
    asked = problems.make_problems(arguments, inputs, orders, strategy)
    fresh_seeds = FreshSeeds.of(arguments, inputs, orders)
    kind = OrderSearch if strategy.chooses_order else ScheduleSearch
    may_sample = "matrix" not in (*inputs.pinned, *asked[0].space.fixed)
    may_sample &= asked[0].space.base.matrix == "seen"
    return kind(name, strategy, asked, orders, fresh_seeds, arguments.cells, may_sample)
