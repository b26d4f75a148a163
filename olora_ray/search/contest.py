"""How a search ends: a per-task schedule wins only if it beats the best constant on fresh seeds.

The best of many noisy runs is partly luck, and luck does not repeat on another seed. The contest
reads validation rows only, and its seeds are not those of confirmation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice

from olora_ray.domain.labels import Label
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.search.constants import best_constant, constant_runs, constants_of, flat
from olora_ray.search.noise import training_noise
from olora_ray.search.problem import Contest, Executor, Problem, TrialResult, is_complete, run_all
from olora_ray.settings.declarations import Matrix

LADDER_RUNGS = 3
"""How many constants are tried for a strategy that has tried none."""
_FIRST_SEED = 501
_MOST_ROUNDS = 4
_TRIALS_A_ROUND = 8


@dataclass(frozen=True)
class Match:
    """A challenger and a constant, which are to run through one problem's order on fresh seeds."""

    problem: Problem
    challenger: Settings
    constant: Settings
    matrix: Matrix = "seen"

    def runs(self) -> list[list[Run]]:
        """Return the challenger's runs, and then the constant's."""
        seeds = fresh_seeds(self.problem)
        return [
            self.problem.runs(settings, label, matrix=self.matrix, seeds=seeds)
            for settings, label in (
                (self.challenger, Label.CHALLENGER),
                (self.constant, Label.DEFENDER),
            )
        ]


def rounds(problem: Problem) -> int:
    """Count the fresh seeds that a contest has for each seed of the search."""
    return min(max(problem.streams // _TRIALS_A_ROUND, 1), _MOST_ROUNDS)


def fresh_seeds(problem: Problem) -> list[int]:
    """Return the seeds of the problem's contests."""
    unused = (seed for seed in count(_FIRST_SEED) if seed not in problem.seeds)
    return list(islice(unused, rounds(problem) * len(problem.seeds)))


def play(
    matches: Sequence[Match], executor: Executor
) -> tuple[list[TrialResult], list[TrialResult]]:
    """Run and record the matches. Returns the challengers' trials, and the constants'."""
    ended = run_all(executor, [runs for match in matches for runs in match.runs()])
    for trial in ended:
        executor.record(trial)
        executor.release(trial, keep=flat(match.problem.winner or [] for match in matches))
    return ended[::2], ended[1::2]


def settle(problem: Problem, executor: Executor, *, may_train: bool) -> None:
    """Choose the winner of each problem of the pool, after its strategy has ended.

    It is the best constant, unless another schedule has beaten that in a contest, or leads it by
    more than luck.

    Args:
        may_train: whether contests may be held now, outside the budget.
    """
    if may_train and problem.winner and not constants_of(problem):
        space = problem.space.kind_of(problem.winner[0].run.settings)
        ladder = dict.fromkeys(map(space.settings, space.ladder()[:LADDER_RUNGS]))
        numbered = enumerate(ladder, start=problem.next_number)
        problem.try_all(executor, [constant_runs(problem, own, n) for n, own in numbered])
    for member, constant in zip(problem.pool, best_constant(problem, executor) or [], strict=False):
        member.best_constant = constant
        member.winner = _winner(member, constant, executor, may_train)


def _winner(
    problem: Problem, constant: TrialResult, executor: Executor, may_train: bool
) -> TrialResult:
    objective, earlier, holder = problem.objective, problem.contest, constant
    if earlier and earlier.constant == constant[0].run.settings:
        holder, may_train = earlier.winner or constant, False
    whole = [holder, *filter(is_complete, problem.ended), problem.winner or holder]
    leader = max(whole, key=objective.value)
    if leader is holder:
        return holder
    lead = objective.gain(leader, holder, training_noise([leader, holder]))
    if not may_train or problem.space.is_constant(leader[0].run.settings):
        return leader if lead.is_beyond_luck else holder

    executor.say(f"{problem.name}: a per-task schedule leads, and meets the best constant again.")
    match = Match(problem, leader[0].run.settings, holder[0].run.settings, problem.constant_matrix)
    ([challenger], [defender]) = play([match], executor)
    noise, fresh, is_won = training_noise([]), None, is_complete(challenger)
    if is_complete(challenger) and is_complete(defender):
        noise = training_noise([challenger, [*holder, *defender]])
        fresh = objective.gain(challenger, defender, noise)
        is_won = fresh.is_clear or (fresh.mean > 0 and lead.is_beyond_luck)
    seeds = len(fresh_seeds(problem))
    problem.contest = Contest(match.constant, fresh, seeds, noise, leader if is_won else None)
    return leader if is_won else holder
