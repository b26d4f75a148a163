"""`tune --strategy curriculum`: choose the order itself, and hold it against others."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.journal import journal_of
from olora_ray.execution.ray.cluster import Cluster
from olora_ray.execution.runner import Runner
from olora_ray.runs.run import Run, RunResult, RunSummary
from olora_ray.search.problem import Problem
from olora_ray.search.strategies.curriculum import Curriculum, shuffled
from olora_ray.store import tables
from olora_ray.studies import summary
from olora_ray.studies.arguments import TuneArguments, flag_of
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.session import Experiment, Paragraph
from olora_ray.studies.study import Study
from olora_ray.studies.tune.confirmation import Replays
from olora_ray.studies.tune.fresh_seeds import FreshSeeds
from olora_ray.studies.tune.output import save_winner
from olora_ray.studies.tune.previous_winner import defending
from olora_ray.studies.tune.searches import identity_of
from olora_ray.utils.errors import InputError, StudyError

CURRICULUM = "curriculum"
"""It chooses the order, where a registered strategy chooses a schedule for one."""


def choose_order(
    arguments: TuneArguments,
    problem: Problem,
    options: RunOptions,
    cluster: Cluster,
    orders: Sequence[Order],
    confirm: FreshSeeds,
) -> Study:
    _check(arguments, problem, orders)
    base, tasks = problem.space.base, problem.order.tasks
    search = base.named(), problem.space.dimensions(), problem.seeds, problem.streams
    first = problem.runs(base, Label.CANDIDATE, until=1)
    probes = [run for edge in problem.space.extremes() for run in problem.runs(edge, Label.SAMPLE)]
    identity = identity_of([problem], CURRICULUM, search)
    experiment = Experiment("tune", options, cluster, orders, identity, probes)
    replayed, streams = list[RunSummary](), max(problem.streams, 2) * len(problem.seeds)
    most = len(tasks) * (streams + (len(orders) + 2) * confirm.most)
    is_over = False

    def work(runner: Runner) -> None:
        nonlocal is_over
        from olora_ray.search import skills  # It imports torch.

        needed = {task: skills.needed_accuracy(runner.planner, base, task) for task in tasks}
        curriculum = Curriculum(problem, runner, skills.novelty(runner.planner, base), needed)
        runner.expect([], most, like=probes)
        with journal_of(runner, [problem]), defending(problem, runner):
            curriculum.follow()
        is_over = True
        if problem.winner:
            if not runner.dry:
                _record(curriculum, problem.winner, runner.folder)
            contenders = partial(_contenders, problem.winner[0].run, problem, orders)
            replayed.extend(confirm.replay(runner, contenders))

    if not experiment.run(work, first, parallel=len(problem.seeds), unknown=most, probes=probes):
        return experiment.planned()
    winners, text = {}, list[Paragraph]()
    if problem.winner and experiment.may_announce(problem.winner[0].run_id):
        winner, names = problem.winner[0], [*problem.space.names, "method"]
        order, accuracy = winner.run.order, winner.accuracy("validation")
        best, saved = save_winner(winner, accuracy, names, "best.yaml", experiment, options)
        table = summary.schedules(order, winner.run.settings, problem.on(order, base), names)
        text.append(f"Curriculum{options.caveat}: {accuracy:.1f} on validation.\n{table}\n{saved}")
        winners[order.name] = best
    if replayed:
        heading = f"Accuracy on test with fresh seeds and the same settings{options.caveat}:"
        labels = list(dict.fromkeys([Label.WINNER, *sorted(s.run.label for s in replayed)]))
        compared = partial(summary.contrasts, labels=labels, split="test", order=None, ahead=True)
        text.append(lambda results: f"{heading}\n{compared(results)}")
    study = experiment.end(text, winners, report=True, margin=confirm.margin)
    if is_over and not winners:
        raise StudyError("every attempt at a task failed. The `runs` table has the causes.")
    return study


def _check(arguments: TuneArguments, problem: Problem, orders: Sequence[Order]) -> None:
    problem.check_one_kind(CURRICULUM)
    if "encoder" not in problem.space.base.helpers:
        raise InputError(
            f"--strategy curriculum measures novelty with an encoder, which "
            f"{problem.space.base.method} does not have.\nUse it with --method voyager."
        )
    for order in orders:
        if set(order.tasks) != set(orders[0].tasks):
            raise InputError(
                f"--order: a curriculum draws on one pool of tasks, but {order} and {orders[0]} "
                "hold different ones."
            )
    for keyword in ("match", "rank_cost"):
        if getattr(arguments, keyword):
            raise InputError(f"{flag_of(keyword)} has no effect on a curriculum.")


def _contenders(winner: Run, problem: Problem, given: Sequence[Order], seed: int) -> list[Run]:
    """Each task keeps the settings that it ended with, so that only the order differs."""
    base, chosen, runs = problem.space.base, winner.order, []
    won = winner.settings.model_copy(update={"matrix": base.matrix, "watch": base.watch})
    orders: dict[str, Order] = {Label.WINNER: chosen, "random order": shuffled(chosen, seed)}
    orders |= {str(o) if o.name.isdecimal() else "given order": o for o in given}
    for label, order in orders.items():
        runs += Replays((seed,), "test").of(order, problem.on(order, won, source=chosen), label)
    return runs


def _record(curriculum: Curriculum, winner: Sequence[RunResult], folder: StudyFolder) -> None:
    for outcome in winner:
        rows = [
            {"run_id": outcome.run_id, "step": step, **asdict(attempt)}
            for step, attempt in enumerate(curriculum.attempts, start=1)
        ]
        if tables.read_part(folder.files, "curriculum", outcome.run_id) is None:
            content = tables.from_rows("curriculum", rows)
            tables.write_part(folder.files, "curriculum", outcome.run_id, content)
