"""The end of `tune`: each winner beside the published schedule, and how it held up."""

from collections.abc import Sequence
from statistics import fmean

from olora_ray.analysis.results import Results
from olora_ray.data.benchmarks import superni
from olora_ray.data.orders import Order
from olora_ray.domain.labels import CONTENDERS, TRANSFERRED, Label
from olora_ray.runs.planner import components_of
from olora_ray.runs.recording import settings_in_use
from olora_ray.runs.run import RunResult, RunSummary
from olora_ray.runs.schedules import to_yaml
from olora_ray.search.problem import Problem, TrialResult, is_complete
from olora_ray.settings.declarations import COMPONENT_SETTINGS, PER_TASK
from olora_ray.studies import summary
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.command_line import command_line
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.session import Experiment, Paragraph
from olora_ray.studies.study import Best, Study
from olora_ray.studies.tune.searches import SearchPlan

_REPLAYED = ("benchmark", "data", "general", "init_adapter", "seed", "plugins", "results")


def conclude(plan: SearchPlan, experiment: Experiment, options: RunOptions) -> Study:
    winners, text = {}, list[Paragraph]()
    for problem in plan.problems:
        if problem.winner is None:
            text.append(f"No trial of {problem.name} is complete, so it has no best schedule.")
            continue
        if not experiment.may_announce(problem.winner[0].run_id):
            continue
        if problem.objective.pareto:
            text.append(f"Pareto front of {problem.name}{options.caveat}:\n{_front(problem)}")
        for order in problem.published:
            winners[order.name], lines = _winner(problem, order, experiment, options)
            text += [lines, *_confirmation(plan, order, options)]
    text.append(_transfer(plan, options))
    study = experiment.end(text, winners, report=True, margin=plan.confirm.margin)
    if not winners and not experiment.was_stopped:
        ended = [t for p in plan.problems for t in (*p.ended, p.baseline) if t]
        summary.require_success([next(filter(None, (o.error for o in t)), None) for t in ended])
    return study


def save_winner(
    winner: RunResult,
    accuracy: float,
    names: Sequence[str],
    file: str,
    experiment: Experiment,
    options: RunOptions,
) -> tuple[Best, str]:
    """Write the settings in `names` as a schedule. Also returns the lines that say so."""
    order, settings = winner.run.order, winner.run.settings
    model = experiment.planner.model(settings.model).name
    heading = (
        f"Found by study {experiment.folder.study}, as run {winner.run_id}.\n"
        f"Model: {model}. Data: {options.source.name}."
    )
    schedule = to_yaml(settings, order, names, heading)
    experiment.folder.save(f"winners/{winner.run_id}.yaml", schedule)  # No later one replaces it.
    saved = experiment.folder.save(file, schedule)
    components = components_of(winner.run, experiment.planner.datasets, strategy=None)
    idle = set(COMPONENT_SETTINGS).difference(*(component.settings for component in components))
    pinned = {name: value for name, value in options.pinned.items() if name not in idle}
    given = {name: getattr(options.arguments, name) for name in _REPLAYED}
    given["order" if order.name.isdecimal() else "tasks"] = order.name
    replay = TrainArguments(**given, settings=pinned, preset=options.preset_name, schedule=saved)
    values = settings.model_dump(mode="json", include=set(names))
    best = Best(winner.run_id, order.name, accuracy, pinned | values, saved)
    return best, f"Saved as {saved}\nReplay it: {command_line('train', replay)}"


def _winner(
    problem: Problem, order: Order, experiment: Experiment, options: RunOptions
) -> tuple[Best, str]:
    assert problem.winner is not None
    winner = next(outcome for outcome in problem.winner if outcome.run.order == order)
    settings, in_use = winner.run.settings, settings_in_use(experiment.planner, winner.run)
    pinned = [name for name in options.pinned if name in PER_TASK]
    searched = problem.space.kind_of(problem.winner[0].run.settings).names
    names = list(dict.fromkeys(["lambda1", "lambda2", "rank", *searched, *pinned]))
    names = [name for name in names if name in in_use]
    names += [name for name in ("method", "trainable") if name in settings.named()]
    accuracy = _accuracy(problem.winner, order)
    scores = f"{accuracy:.1f} on validation"
    if problem.baseline and is_complete(problem.baseline):
        scores += f", against {_accuracy(problem.baseline, order):.1f} for the published one"
    file = f"best-order{order.name}.yaml" if order.name.isdecimal() else "best.yaml"
    file = f"best-{order.name}.yaml" if order.name in superni.ORDERS else file
    best, saved = save_winner(winner, accuracy, names, file, experiment, options)
    table = summary.schedules(order, settings, problem.published[order], names)
    return best, f"Best schedule for {order}{options.caveat}: {scores}.\n{table}\n{saved}"


def _accuracy(trial: TrialResult, order: Order) -> float:
    return fmean(outcome.accuracy("validation") for outcome in trial if outcome.run.order == order)


def _confirmation(plan: SearchPlan, order: Order, options: RunOptions) -> list[Paragraph]:
    runs = [
        scored
        for label in CONTENDERS
        for scored in plan.replayed
        if (scored.run.label, scored.run.order) == (label, order)
    ]
    if not runs:
        return []
    heading = f"Accuracy on test with fresh seeds, {order}{options.caveat}:"

    def table(results: Results) -> str:
        return f"{heading}\n{summary.contrasts(results, CONTENDERS, 'test', order, ahead=True)}"

    return [table, summary.watched(runs, options.caveat)]


def _transfer(plan: SearchPlan, options: RunOptions) -> str:
    split = plan.replays.split
    if all(scored.run.label in CONTENDERS for scored in plan.replayed):
        return ""
    rows = []
    for problem in plan.problems:
        home = [] if plan.confirm.seeds else map(RunSummary.of, problem.winner or [])
        runs = [*home] + [
            scored
            for scored in plan.replayed
            if scored.run.label == TRANSFERRED + problem.order.name
            or (scored.run.label, scored.run.order) == (Label.WINNER, problem.order)
        ]
        row: dict[str, object] = {"found on": str(problem.order)}
        for order in plan.orders:
            whole = [s.metrics[split] for s in runs if s.run.order == order and s.error is None]
            row[f"on {order}"] = fmean(m["average_accuracy"] for m in whole) if whole else ""
        rows.append(row)
    return f"Transfer, as average accuracy on {split}{options.caveat}:\n{summary.table(rows)}"


def _front(problem: Problem) -> str:
    points = [(problem.objective.values(t), t) for t in problem.ended if is_complete(t)]
    rows = [
        {"run_id": t[0].run_id, "trial": t[0].run.trial, "learning": v[0], "forgetting": 0 - v[1]}
        for v, t in sorted(points, key=lambda point: point[0])
        if not any(other != v and other[0] >= v[0] and other[1] >= v[1] for other, _ in points)
    ]
    return summary.table(rows)
