"""The paragraphs that sum up a search for schedules."""

import textwrap
from collections.abc import Sequence
from statistics import fmean

from olora_ray.analysis.formats import rows_as_terminal
from olora_ray.data.orders import Order
from olora_ray.domain.examples import Split
from olora_ray.domain.labels import CONTENDERS, TRANSFERRED, Label
from olora_ray.runs.run import RunSummary
from olora_ray.search.problem import Contest, Problem, TrialResult, is_complete, without_rows
from olora_ray.studies import summary
from olora_ray.studies.session import Report, Session
from olora_ray.studies.study import Best
from olora_ray.studies.tune.winners import how_to_replay, schedule_names, winner_on
from olora_ray.utils.pareto import on_front
from olora_ray.utils.text import counted


def accuracy_on(trial: TrialResult, order: Order) -> float:
    """Return a trial's validation accuracy on one order, as the mean over its seeds."""
    return fmean(result.accuracy("validation") for result in trial if result.run.order == order)


def best_schedule(session: Session, problem: Problem, order: Order, best: Best) -> str:
    """Show the winner beside the published schedule."""
    run = winner_on(problem, order).run
    scores = f"{best.accuracy:.1f} on validation"
    if problem.baseline and is_complete(problem.baseline):
        scores += f", against {accuracy_on(problem.baseline, order):.1f} for the published one"
    scores += without_rows(problem.winner or [])
    names = schedule_names(session, problem, order)
    table = summary.schedules(order, run.settings, problem.published[order], names)
    heading = f"Best schedule for {order}{session.inputs.caveat}: {scores}."
    return f"{heading}\n{table}\n{how_to_replay(session, run, best)}"


def why_it_won(problem: Problem) -> str:
    """Say whether one value for all tasks is the answer, and on what evidence."""
    assert problem.winner is not None
    winner, contest, published = problem.winner, problem.contest, problem.baseline
    sentences = []
    if problem.space.is_constant(winner[0].run.settings):
        sentences.append("One value for all tasks is the answer.")
        if contest and not contest.winner:
            sentences.append(f"A per-task schedule did not clearly beat it{_outcome(contest)}")
        else:
            sentences.append("Within this budget, no per-task schedule was shown to beat it.")
    elif contest and contest.winner and contest.winner[0].run_id == winner[0].run_id:
        sentences.append(f"This schedule beat the best constant{_outcome(contest)}")
    else:
        sentences.append("This call held no contest between it and the best constant.")
    is_ahead = (
        published
        and is_complete(published)
        and not without_rows(winner)
        and accuracy_on(published, problem.order) > accuracy_on(winner, problem.order)
    )
    if is_ahead and not problem.space.contains(problem.published[problem.order]):
        sentences.append("The published schedule scored higher, but lies outside the space.")
    return textwrap.fill(" ".join(sentences), 100)


def _outcome(contest: Contest) -> str:
    seeds = counted(contest.seeds, "fresh seed")
    if contest.lead is None:
        return f": on {seeds}, a run failed."
    return (
        f" in a contest with {seeds}: {contest.lead.mean:+z.1f} on validation, with a standard "
        f"error of {contest.lead.standard_error:.1f}. That counts the rows, and a training noise "
        f"of {contest.noise:.1f} points a task."
    )


def confirmation(
    report: Report | None, confirmed: Sequence[RunSummary], order: Order, caveat: str
) -> list[str]:
    """Show how the winner of an order did against its rivals on fresh seeds."""
    runs = [
        scored
        for label in CONTENDERS
        for scored in confirmed
        if (scored.run.label, scored.run.order) == (label, order)
    ]
    if not (report and runs):
        return []
    table = summary.contrasts(report.results, CONTENDERS, "test", order, ahead=True)
    heading = f"Accuracy on test with fresh seeds, {order}{caveat}:"
    return [f"{heading}\n{table}", summary.watched(runs, caveat)]


def winners_tasks(
    report: Report | None,
    trial: TrialResult,
    confirmed: Sequence[RunSummary],
    order: Order,
    caveat: str,
) -> str:
    """Show a winner's accuracy on each task: on test where it was confirmed, else on validation."""
    runs = [s for s in confirmed if (s.run.label, s.run.order) == (Label.WINNER, order)]
    split: Split = "test" if runs else "validation"
    runs = runs or [RunSummary.of(result) for result in trial if result.run.order == order]
    run_ids = {str(Label.WINNER): [scored.run_id for scored in runs if scored.error is None]}
    return summary.tasks(report.results, run_ids, split, caveat) if report else ""


def transfer(
    problems: Sequence[Problem], ended: Sequence[RunSummary], is_confirmed: bool, caveat: str
) -> str:
    """Show each winner's accuracy on every order. Empty if none ran on another order."""
    if all(scored.run.label in CONTENDERS for scored in ended):
        return ""
    split: Split = "test" if is_confirmed else "validation"
    rows = []
    for problem in problems:
        runs = [] if is_confirmed else list(map(RunSummary.of, problem.winner or []))
        runs += [
            scored
            for scored in ended
            if scored.run.label == TRANSFERRED + problem.order.name
            or (scored.run.label, scored.run.order) == (Label.WINNER, problem.order)
        ]
        row: dict[str, object] = {"found on": str(problem.order)}
        for order in (other.order for other in problems):
            whole = [s.metrics[split] for s in runs if s.run.order == order and s.error is None]
            row[f"on {order}"] = fmean(m["average_accuracy"] for m in whole) if whole else ""
        rows.append(row)
    return f"Transfer, as average accuracy on {split}{caveat}:\n{rows_as_terminal(rows)}"


def pareto_front(problem: Problem, caveat: str) -> str:
    """Show the trials that no other beats in both learning and forgetting."""
    trials = sorted(filter(is_complete, problem.ended), key=problem.objective.values)
    points = list(map(problem.objective.values, trials))
    rows = [
        {"run_id": trial[0].run_id, "trial": trial[0].run.trial}
        | {"learning": learning, "forgetting": -retention}
        for trial, (learning, retention), is_on in zip(
            trials, points, on_front(points), strict=True
        )
        if is_on
    ]
    return f"Pareto front of {problem.name}{caveat}:\n{rows_as_terminal(rows)}"
