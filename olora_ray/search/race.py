"""Run one constant of each kind of constraint side by side, and drop those that fall behind."""

import math
from dataclasses import dataclass, field

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.budget import Budget
from olora_ray.search.noise import training_noise
from olora_ray.search.objective import Objective
from olora_ray.search.problem import (
    Executor,
    Problem,
    TrialResult,
    has_no_error,
    is_complete,
    run_all,
)
from olora_ray.search.space.space import Space

HOPELESS_POINTS = 5.0
"""A kind is far behind when it trails the leader by more than this, and by two standard errors."""
_FIRST_JUDGED_POSITION = 3  # Forgetting takes a few tasks to show.
_LEGS = 5  # The order is cut into this many parts, with a comparison between each two.


@dataclass
class Entrant:
    """The first constant of one kind, and how far it has got in the race."""

    kind: str
    settings: Settings
    trial: int
    results: TrialResult = field(default_factory=list)
    """The entrant's runs, as they stand."""
    earlier_runs: set[str] = field(default_factory=set)
    """The ids of the shorter runs that trained the entrant's first stages."""
    was_far_behind: bool = False
    """How it stood at the last comparison."""


def entrant_count(problem: Problem) -> int:
    """Count the kinds that race: half of the budget, but at least three if it pays for three."""
    return min(len(problem.space.branches), max(problem.streams // 2, min(problem.streams, 3)))


def trials_to_race_all(problem: Problem) -> int:
    """Return the smallest budget with which every kind races."""
    kinds = len(problem.space.branches)
    return kinds if kinds <= 3 else 2 * kinds


def race(problem: Problem, executor: Executor, budget: Budget) -> Space | None:
    """Run the race, and record each entrant where it is dropped or ends.

    All entrants are judged at the same positions, so the result does not depend on which of them
    ends first. Returns the best kind, or None if every entrant failed.
    """
    entrants: list[Entrant] = []
    for name, kind in list(problem.space.branches.items())[: entrant_count(problem)]:
        entrant = Entrant(name, kind.settings(kind.ladder()[0]), 2 + len(entrants))
        if budget.affords(run for own in (*entrants, entrant) for run in _runs(problem, own, None)):
            entrants.append(entrant)
        else:
            executor.say(f"{problem.name}: the budget cannot pay for the tokens of {name}.")
    racing = entrants
    for until in [*_judged_positions(len(problem.order)), None]:
        ended = run_all(executor, [_runs(problem, entrant, until) for entrant in racing])
        budget.pay(ended)
        for entrant, results in zip(racing, ended, strict=True):
            entrant.earlier_runs |= {result.run_id for result in entrant.results}
            entrant.results = results
        staying = _contenders(racing, problem.objective) if until else []
        for entrant in racing:
            if entrant not in staying:
                problem.accept(executor, entrant.results, absorbed_runs=entrant.earlier_runs)
        racing = staying
    whole = [entrant for entrant in entrants if is_complete(entrant.results)]
    if not whole:
        return None
    best = max(whole, key=lambda entrant: problem.objective.value(entrant.results))
    executor.say(f"{problem.name}: going on with {best.kind}")
    return problem.space.branches[best.kind]


def _runs(problem: Problem, entrant: Entrant, until: int | None) -> list[Run]:
    return problem.runs(
        entrant.settings,
        Label.CONSTANT,
        trial=entrant.trial,
        until=until,
        matrix=problem.constant_matrix,
    )


def _judged_positions(length: int) -> list[int]:
    """List the positions at which the entrants are compared."""
    positions = {
        max(math.ceil(length * k / _LEGS), _FIRST_JUDGED_POSITION) for k in range(1, _LEGS)
    }
    return sorted(position for position in positions if position < length)


def _contenders(entrants: list[Entrant], objective: Objective) -> list[Entrant]:
    """Keep the entrants that have not failed, and are not far behind for the second time in a row.

    One comparison is too little. A stage can tip the answers of all tasks with like labels one way,
    and later stages can tip them back. That is far more than the usual noise of training.
    """
    sound = [entrant for entrant in entrants if has_no_error(entrant.results)]
    leader = max((entrant.results for entrant in sound), key=objective.value, default=[])
    noise = training_noise(entrant.results for entrant in sound)
    staying = []
    for entrant in sound:
        gain = objective.gain(entrant.results, leader, noise)
        is_far_behind = -gain.mean > max(HOPELESS_POINTS, 2 * gain.standard_error)
        if not (is_far_behind and entrant.was_far_behind):
            staying.append(entrant)
        entrant.was_far_behind = is_far_behind
    return staying
