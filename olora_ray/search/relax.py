"""Choose λ1 from the current task alone (De Lange et al., arXiv 1909.08383).

Learn the task without the constraint. Then start at the strongest λ1, and relax it until the task
reaches a share of that accuracy. No choice looks at an earlier task's rows.
"""

from statistics import fmean

import numpy as np

from olora_ray.search.path import Path
from olora_ray.search.problem import Problem, Trials, Tried, is_complete, is_sound
from olora_ray.settings.ranges import ZERO_BAND, Choice, Range


def search(problem: Problem, trials: Trials) -> None:
    problem.accept(trials, _baseline(problem, trials), may_win=False)
    path = Path(problem, trials, problem.space.settings(problem.space.ladder()[0]))
    for position in problem.space.positions:
        span = problem.space.free_at(position).get("lambda1")
        change = {"lambda1": 0.0} if span else {}
        (chosen,) = path.try_changes(position, [change])
        if not is_sound(chosen):
            path.abandon()
            return
        wanted, free = problem.keep_share * _new_task(chosen), path.stage_id(position, change)
        for value in _rungs(span, problem.streams - 1) if span else []:
            if path.stage_id(position, {"lambda1": value}) == free:  # There is no earlier task.
                break
            (tried,) = path.try_changes(position, [{"lambda1": value}])
            if is_sound(tried) and _new_task(tried) >= wanted:
                chosen, change = tried, {"lambda1": value}
                break
        path.adopt(chosen, change)
    if is_complete(whole := path.finish()):
        problem.winner = whole


def _baseline(problem: Problem, trials: Trials) -> Tried:
    return trials.finished([trials.submit(problem.baseline_runs())])[0].result()


def _rungs(span: Range, count: int) -> list[float]:
    """Values above 0, spread evenly from the top of the range to its bottom."""
    bottom = 0.0 if isinstance(span, Choice) or not span.zero else ZERO_BAND
    # One more than needed: the step below the last rung is no constraint at all.
    values = [span.value(float(unit)) for unit in np.linspace(1, bottom, count + 1)[:-1]]
    return [value for value in dict.fromkeys(values) if value]


def _new_task(tried: Tried) -> float:
    task = tried[0].run.order.tasks[tried[0].position - 1]
    return fmean(outcome.answers("validation")[task].accuracy for outcome in tried)
