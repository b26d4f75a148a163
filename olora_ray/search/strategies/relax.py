"""Choose λ1 from the current task alone (De Lange et al., arXiv 1909.08383).

Learn the task without the constraint. Then start at the strongest λ1, and relax it until the task
reaches a share of that accuracy. No choice looks at an earlier task's rows.
"""

from statistics import fmean

import numpy as np

from olora_ray.plugins.registry import strategy
from olora_ray.search.greedy import GreedySchedule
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
    path = GreedySchedule(problem, executor, problem.space.settings(problem.space.ladder()[0]))
    for position in problem.space.positions:
        span = problem.space.free_at(position).get("lambda1")
        change = {"lambda1": 0.0} if span else {}
        (chosen,) = path.try_changes(position, [change])
        if not has_no_error(chosen):
            path.abandon()
            return
        wanted = problem.keep_share * _new_task_accuracy(chosen)
        unconstrained_id = path.stage_id(position, change)
        for value in _rungs(span, problem.streams - 1) if span else []:
            # λ1 changes nothing where there is no earlier task.
            if path.stage_id(position, {"lambda1": value}) == unconstrained_id:
                break
            (trial,) = path.try_changes(position, [{"lambda1": value}])
            if has_no_error(trial) and _new_task_accuracy(trial) >= wanted:
                chosen, change = trial, {"lambda1": value}
                break
        path.adopt(chosen, change)
    whole = path.finish()
    if is_complete(whole):
        problem.winner = whole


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
