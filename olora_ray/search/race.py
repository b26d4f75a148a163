"""Run one constant of each kind of constraint side by side, and drop those that fall behind."""

import math
from dataclasses import dataclass, field

from olora_ray.domain.labels import Label
from olora_ray.runs.settings import Settings
from olora_ray.search.objective import Objective
from olora_ray.search.problem import (
    Executor,
    Problem,
    TrialResult,
    has_no_error,
    run_all,
    wait_for_all,
)

HOPELESS_POINTS = 5.0
"""A kind is dropped when it trails the leader by more than this, and by two standard errors."""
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

    @property
    def stages(self) -> int:
        """The number of stages that the entrant has used up, including one that failed."""
        learned = self.results[0].position
        return learned if has_no_error(self.results) else learned + 1


def entrant_count(problem: Problem) -> int:
    """Count the kinds that race: half of the budget, but at least three if it pays for three."""
    return min(len(problem.space.branches), max(problem.streams // 2, min(problem.streams, 3)))


def race(problem: Problem, executor: Executor) -> list[Entrant]:
    """Run the race, and record each entrant where it is dropped or ends.

    All entrants are judged at the same positions, so the result does not depend on which of them
    ends first.
    """
    kinds, count = problem.space.branches, entrant_count(problem)
    if left_out := list(kinds)[count:]:
        executor.say(
            f"{problem.name}: a budget of {problem.streams} leaves out {', '.join(left_out)}. "
            f"--trials {2 * len(kinds)} tries every kind."
        )
    entrants = [
        Entrant(name, kind.settings(kind.ladder()[0]), trial)
        for trial, (name, kind) in enumerate(list(kinds.items())[:count], start=2)
    ]
    baseline = executor.submit(problem.baseline_runs())
    racing = entrants
    for until in [*_judged_positions(len(problem.order)), None]:
        runs = [
            problem.runs(
                e.settings,
                Label.CONSTANT,
                trial=e.trial,
                until=until,
                matrix=problem.constant_matrix,
            )
            for e in racing
        ]
        ended = run_all(executor, runs)
        for entrant, results in zip(racing, ended, strict=True):
            entrant.earlier_runs |= {result.run_id for result in entrant.results}
            entrant.results = results
        staying = _contenders(racing, problem.objective) if until else []
        for entrant in racing:
            if entrant not in staying:
                problem.accept(executor, entrant.results, absorbed_runs=entrant.earlier_runs)
        racing = staying
    problem.accept(executor, wait_for_all(executor, [baseline])[0])
    return entrants


def _judged_positions(length: int) -> list[int]:
    """List the positions at which the entrants are compared."""
    positions = {
        max(math.ceil(length * k / _LEGS), _FIRST_JUDGED_POSITION) for k in range(1, _LEGS)
    }
    return sorted(position for position in positions if position < length)


def _contenders(entrants: list[Entrant], objective: Objective) -> list[Entrant]:
    """Keep the entrants that have not failed, and are not hopelessly behind the leader."""
    sound = [entrant for entrant in entrants if has_no_error(entrant.results)]
    leader = max((entrant.results for entrant in sound), key=objective.value, default=[])
    gains = [objective.gain(entrant.results, leader) for entrant in sound]
    return [
        entrant
        for entrant, gain in zip(sound, gains, strict=True)
        if -gain.mean <= max(HOPELESS_POINTS, 2 * gain.standard_error)
    ]
