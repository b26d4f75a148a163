"""Choose λ1 from the current task alone (De Lange et al., arXiv 1909.08383).

Learn the task without the constraint. Then start at the strongest λ1, and relax it until the task
reaches a share of that accuracy. No choice looks at an earlier task's rows.
"""

from statistics import fmean

import numpy as np

from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import strategy
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import (
    Executor,
    Problem,
    TrialResult,
    has_no_error,
    is_complete,
    run_all,
)
from olora_ray.search.space.ranges import ZERO_BAND, Choice, Range
from olora_ray.utils.errors import InputError


def _check(problem: Problem) -> None:
    space = problem.space
    problem.check_one_kind("relax")
    if not any("lambda1" in space.free_at(position) for position in space.positions):
        raise InputError(
            "--strategy relax needs a range for lambda1 at each task.\n"
            f"{space.where} has none, or --set overrides it."
        )
    if problem.streams < 2:
        raise InputError("--trials is 1, but --strategy relax needs 2: one is unconstrained.")


@strategy(
    "relax",
    parallel=lambda problem: 1,
    check=_check,
    flags=("keep_share", "match", "rank_cost"),
    replaces_winner=True,  # To choose between two winners, it would have to look at old tasks.
)
def search(problem: Problem, executor: Executor) -> None:
    """Give each task the strongest λ1 under which it keeps enough of its unconstrained accuracy."""
    (baseline,) = run_all(executor, [problem.baseline_runs()])
    problem.accept(executor, baseline, may_win=False)
    settings = problem.space.settings(problem.space.ladder()[0])
    adopted: list[TrialResult] = []
    for position in problem.space.positions:
        chosen, *others = _candidates(problem, executor, settings, position)
        for trial in others:
            executor.record(trial)
        executor.release([result for trial in others for result in trial], keep=chosen)
        adopted.append(chosen)
        if not has_no_error(chosen):
            for trial in adopted:
                executor.record(trial)
            return
        settings = chosen[0].run.settings
        task, value = problem.order.tasks[position - 1], settings.lambda1[position - 1]
        executor.say(f"{problem.name}, task {position} ({task}): takes lambda1={value}")
    (path,) = run_all(executor, [problem.runs(settings, Label.PATH)])
    executor.record(path, absorbed_runs={result.run_id for trial in adopted for result in trial})
    problem.report(executor, path)
    if is_complete(path):
        problem.winner = path


def _candidates(
    problem: Problem, executor: Executor, settings: Settings, position: int
) -> list[TrialResult]:
    """Try values of λ1 at one task. Returns the chosen trial, and then the others."""

    def runs_with(change: dict[str, float]) -> list[Run]:
        own = settings.changed_at(position, change, problem.space.where)
        return problem.runs(own, Label.CANDIDATE, until=position)

    span = problem.space.free_at(position).get("lambda1")
    (free,) = tried = run_all(executor, [runs_with({"lambda1": 0.0} if span else {})])
    if not (span and has_no_error(free)):
        return tried
    wanted = problem.keep_share * _new_task_accuracy(free)
    for value in _rungs(span, problem.streams - 1):
        runs = runs_with({"lambda1": value})
        # λ1 changes nothing where there is no earlier task.
        if executor.stage_ids(runs[0]) == executor.stage_ids(free[0].run):
            break
        (trial,) = run_all(executor, [runs])
        if has_no_error(trial) and _new_task_accuracy(trial) >= wanted:
            return [trial, *tried]
        tried.append(trial)
    return tried


def _rungs(span: Range, count: int) -> list[float]:
    """List values above 0, spread evenly from the top of the range towards its bottom."""
    bottom = 0.0 if isinstance(span, Choice) or not span.zero else ZERO_BAND
    # The bottom itself is left out, since the step after the last rung is no constraint at all.
    values = [span.value(float(unit)) for unit in np.linspace(1, bottom, count + 1)[:-1]]
    return [value for value in dict.fromkeys(values) if value]


def _new_task_accuracy(trial: TrialResult) -> float:
    """Return the validation accuracy on the task that was learned last."""
    task = trial[0].run.order.tasks[trial[0].position - 1]
    return fmean(result.answers("validation")[task].accuracy for result in trial)
