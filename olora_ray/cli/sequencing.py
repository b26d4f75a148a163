"""The work and the output of `tune --strategy curriculum`."""

import logging
from collections.abc import Sequence
from dataclasses import asdict

from olora_ray.cli import summary
from olora_ray.cli.choices import Choices
from olora_ray.cli.conduct import Study
from olora_ray.cli.findings import replay_command
from olora_ray.cluster.connection import Cluster
from olora_ray.data.catalogue import Order
from olora_ray.errors import InputError, StudyError
from olora_ray.search.confirmation import WINNER, Replays, fresh_seeds
from olora_ray.search.curriculum import Curriculum, shuffled
from olora_ray.search.problem import Problem
from olora_ray.search.runner import Runner
from olora_ray.settings.schedule import to_yaml
from olora_ray.store import tables
from olora_ray.study.run import Outcome, Run, Scored

log = logging.getLogger(__name__)


def conduct(
    problem: Problem, choices: Choices, cluster: Cluster, orders: Sequence[Order], confirm: int
) -> None:
    _check(problem, choices, orders)
    base, tasks = problem.space.base, problem.order.tasks
    identity = base.recipe(), problem.space.dimensions(), problem.seeds, problem.streams
    study = Study("tune", choices, cluster, orders, "curriculum", identity)
    seeds, replayed = fresh_seeds(confirm, problem.seeds), list[Scored]()
    most = len(tasks) * (max(problem.streams, 2) * len(problem.seeds) + (len(orders) + 2) * confirm)
    is_over = False

    def work(runner: Runner) -> None:
        nonlocal is_over
        from olora_ray.study import skills  # It imports torch.

        needed = {task: skills.needed_accuracy(study.planner, base, task) for task in tasks}
        curriculum = Curriculum(problem, runner, skills.novelty(study.planner, base), needed)
        runner.progress.expect(most)
        curriculum.follow()
        is_over = True
        if problem.winner:
            if not runner.dry:
                _record(curriculum, problem.winner, study)
            runs = _contenders(curriculum, problem.winner[0].run.order, orders, seeds)
            runner.expect(runs)
            replayed.extend(map(Scored.of, runner.complete(runs)))

    first = problem.runs(base, "candidate", until=1)
    probes = [run for edge in problem.space.extremes() for run in problem.runs(edge, "sample")]
    if not study.conduct(work, first, parallel=len(problem.seeds), unknown=most, probes=probes):
        return
    winners = {}
    if problem.winner:
        best = problem.winner[0]
        winners[best.run.order.name] = best.run_id
        _announce(best, problem, study, choices)
    if replayed:
        log.info("\nAccuracy on test with fresh seeds and the same settings%s:", choices.caveat)
        log.info("%s", summary.contrasts(replayed, "test", WINNER, ahead=True))
    study.end(winners, report=True)
    if is_over and not winners:
        raise StudyError("every attempt at a task failed. The `runs` table has the causes.")


def _check(problem: Problem, choices: Choices, orders: Sequence[Order]) -> None:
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
    for flag in ("match", "rank_cost"):
        if getattr(choices.arguments, flag):
            raise InputError(f"--{flag.replace('_', '-')} has no effect on a curriculum.")


def _contenders(
    curriculum: Curriculum, chosen: Order, given: Sequence[Order], seeds: Sequence[int]
) -> list[Run]:
    """Each task keeps the settings that it ended with, so that only the order differs."""
    runs = []
    for seed in seeds:
        orders = {WINNER: chosen, "random order": shuffled(chosen, seed)}
        orders |= {str(o) if o.name.isdecimal() else "given order": o for o in given}
        for label, order in orders.items():
            settings = curriculum.problem.on(order, curriculum.settings)
            runs += Replays((seed,), "test").of(order, settings, label)
    return runs


def _record(curriculum: Curriculum, winner: Sequence[Outcome], study: Study) -> None:
    for outcome in winner:
        rows = [
            {"run_id": outcome.run_id, "step": step, **asdict(attempt)}
            for step, attempt in enumerate(curriculum.attempts, start=1)
        ]
        if tables.read_part(study.folder.files, "curriculum", outcome.run_id) is None:
            content = tables.from_rows("curriculum", rows)
            tables.write_part(study.folder.files, "curriculum", outcome.run_id, content)


def _announce(best: Outcome, problem: Problem, study: Study, choices: Choices) -> None:
    order, settings = best.run.order, best.run.settings
    names = [*problem.space.names, "method"]
    log.info("\nCurriculum%s: %.1f on validation.", choices.caveat, best.accuracy("validation"))
    log.info("%s", summary.schedules(order, settings, problem.on(order, problem.space.base), names))
    heading = f"Found by study {study.folder.study}, as run {best.run_id}."
    saved = study.folder.save("best.yaml", to_yaml(settings, order, names, heading))
    log.info("Saved as %s\nReplay it: %s", saved, replay_command(choices, order, saved))
