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
_FIRST_LOOK = 3  # Forgetting takes a few tasks to show.
_LOOKS = 5


@dataclass
class Entrant:
    """The first constant of one kind."""

    kind: str
    settings: Settings
    trial: int
    tried: TrialResult = field(default_factory=list)
    earlier_runs: set[str] = field(default_factory=set)
    """The ids under which its first stages were trained."""

    @property
    def stages(self) -> int:
        return self.tried[0].position + (not has_no_error(self.tried))


def entrant_count(problem: Problem) -> int:
    """Half of the budget, but three kinds if it has room for them."""
    return min(len(problem.space.branches), max(problem.streams // 2, min(problem.streams, 3)))


def race(problem: Problem, executor: Executor) -> list[Entrant]:
    """All are judged at the same positions, so the result does not depend on which ends first."""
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
    baseline, going = executor.submit(problem.baseline_runs()), entrants
    for until in [*_looks(len(problem.order)), None]:
        runs = [
            problem.runs(
                e.settings,
                Label.CONSTANT,
                trial=e.trial,
                until=until,
                matrix=problem.constant_matrix,
            )
            for e in going
        ]
        ended = run_all(executor, runs)
        for entrant, tried in zip(going, ended, strict=True):
            entrant.earlier_runs |= {outcome.run_id for outcome in entrant.tried}
            entrant.tried = tried
        staying = _contenders(going, problem.objective) if until else []
        for entrant in going:
            if entrant not in staying:
                problem.accept(executor, entrant.tried, absorbed_runs=entrant.earlier_runs)
        going = staying
    problem.accept(executor, wait_for_all(executor, [baseline])[0])
    return entrants


def _looks(length: int) -> list[int]:
    positions = {max(math.ceil(length * k / _LOOKS), _FIRST_LOOK) for k in range(1, _LOOKS)}
    return sorted(position for position in positions if position < length)


def _contenders(entrants: list[Entrant], objective: Objective) -> list[Entrant]:
    sound = [entrant for entrant in entrants if has_no_error(entrant.tried)]
    leader = max((entrant.tried for entrant in sound), key=objective.value, default=[])
    gains = [objective.gain(entrant.tried, leader) for entrant in sound]
    return [
        entrant
        for entrant, gain in zip(sound, gains, strict=True)
        if -gain.mean <= max(HOPELESS_POINTS, 2 * gain.standard_error)
    ]
