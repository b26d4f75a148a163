"""The output of `tune`: each winner beside the published schedule, and how it held up."""

import logging
import shlex
from statistics import fmean

from olora_ray.cli import summary
from olora_ray.cli.choices import Choices
from olora_ray.cli.conduct import Study
from olora_ray.data.catalogue import Order
from olora_ray.search.confirmation import CONTENDERS, WINNER
from olora_ray.search.problem import Problem, Tried, is_complete
from olora_ray.search.tuning import Tuning
from olora_ray.settings.schedule import to_yaml
from olora_ray.settings.schema import PER_TASK
from olora_ray.study.run import Scored

log = logging.getLogger(__name__)


def announce(tuning: Tuning, study: Study, choices: Choices) -> None:
    winners = {}
    for problem in tuning.problems:
        if problem.winner is None:
            log.info("\nNo trial of %s is complete, so it has no best schedule.", problem.name)
            continue
        if problem.objective.pareto:
            log.info("\nPareto front of %s%s:\n%s", problem.name, choices.caveat, _front(problem))
        for order in problem.published:
            winners[order.name] = _winner(problem, problem.winner, order, study, choices)
            _confirmation(tuning, order, choices)
    _transfer(tuning, choices)
    study.end(winners, report=True)
    if not winners:
        ended = [t for p in tuning.problems for t in (*p.ended, p.baseline) if t]
        summary.require_success([next(filter(None, (o.error for o in t)), None) for t in ended])


def _winner(problem: Problem, winner: Tried, order: Order, study: Study, choices: Choices) -> str:
    """Print and save the schedule. Returns its run id."""
    best = next(outcome for outcome in winner if outcome.run.order == order)
    pinned = [name for name in choices.pinned if name in PER_TASK]
    searched = problem.space.kind_of(winner[0].run.settings).names
    names = list(dict.fromkeys(["lambda1", "lambda2", "rank", *searched, *pinned]))
    names = [name for name in names if name not in best.run.settings.unused]
    names += [name for name in ("method", "trainable") if name in best.run.settings.recipe()]
    scores = f"{_accuracy(winner, order):.1f} on validation"
    if problem.baseline and is_complete(problem.baseline):
        scores += f", against {_accuracy(problem.baseline, order):.1f} for the published one"
    log.info("\nBest schedule for %s%s: %s.", order, choices.caveat, scores)
    log.info("%s", summary.schedules(order, best.run.settings, problem.published[order], names))
    heading = (
        f"Found by study {study.folder.study}, as run {best.run_id}.\n"
        f"Model: {study.planner.model(best.run.settings.model).name}. Data: {choices.source.name}."
    )
    stem = f"best-order{order.name}" if order.name.isdecimal() else "best"
    saved = study.folder.save(f"{stem}.yaml", to_yaml(best.run.settings, order, names, heading))
    log.info("Saved as %s\nReplay it: %s", saved, replay_command(choices, order, saved))
    return best.run_id


def _accuracy(tried: Tried, order: Order) -> float:
    return fmean(outcome.accuracy("validation") for outcome in tried if outcome.run.order == order)


def replay_command(choices: Choices, order: Order, saved: str) -> str:
    given = vars(choices.arguments)
    words = ["olora-ray", "train", "--order" if order.name.isdecimal() else "--tasks", order.name]
    words += ["--preset", choices.preset_name]
    for name in ("data", "general", "model", "method", "init_adapter", "results"):
        words += [f"--{name.replace('_', '-')}", str(given[name])] if given[name] else []
    words += ["--seed", *map(str, given["seed"])] if given["seed"] else []
    words += [word for assignment in given["set"] for word in ("--set", assignment)]
    return shlex.join([*words, "--schedule", saved])


def _confirmation(tuning: Tuning, order: Order, choices: Choices) -> None:
    runs = [
        scored
        for label in CONTENDERS
        for scored in tuning.replayed
        if (scored.run.label, scored.run.order, scored.error) == (label, order, None)
    ]
    if runs:
        log.info("\nAccuracy on test with fresh seeds, %s%s:", order, choices.caveat)
        log.info("%s", summary.contrasts(runs, "test", WINNER, ahead=True))
        summary.log_watched(runs, choices.caveat)


def _transfer(tuning: Tuning, choices: Choices) -> None:
    split = tuning.replays.split
    if not any(scored.run.label not in CONTENDERS for scored in tuning.replayed):
        return
    rows = []
    for problem in tuning.problems:
        home = [] if tuning.confirm else map(Scored.of, problem.winner or [])
        runs = [*home] + [
            scored
            for scored in tuning.replayed
            if scored.run.label == f"winner of {problem.order}"
            or (scored.run.label, scored.run.order) == (WINNER, problem.order)
        ]
        row: dict[str, object] = {"found on": str(problem.order)}
        for order in tuning.orders:
            whole = [s.metrics[split] for s in runs if s.run.order == order and s.error is None]
            row[f"on {order}"] = fmean(m["average_accuracy"] for m in whole) if whole else ""
        rows.append(row)
    log.info("\nTransfer, as average accuracy on %s%s:", split, choices.caveat)
    log.info("%s", summary.table(rows))


def _front(problem: Problem) -> str:
    points = [(problem.objective.values(t), t) for t in problem.ended if is_complete(t)]
    rows = [
        {"run_id": t[0].run_id, "trial": t[0].run.trial, "learning": v[0], "forgetting": 0 - v[1]}
        for v, t in sorted(points, key=lambda point: point[0])
        if not any(other != v and other[0] >= v[0] and other[1] >= v[1] for other, _ in points)
    ]
    return summary.table(rows)
