"""Find the best constant schedule, then look for tasks that are better off with other values.

1. Race the kinds of constraint, and try a few recipes and strengths of the best one.
2. Survey: train siblings of the best constant, of one stage each. A model of all stages so far
   says which constant to try next, and which changes at single tasks look real.
3. Give those changes a second look on fresh seeds, in a contest with the best constant.

Orders that hold the same tasks go through these steps together, on their summed budget.
"""

from functools import partial

from olora_ray.plugins.registry import strategy
from olora_ray.search.budget import Budget
from olora_ray.search.constant_trials import CONSTANTS_AT_ONCE, ConstantTrials
from olora_ray.search.constants import OnEachOrder, best_constant, flat
from olora_ray.search.contest import LADDER_RUNGS, rounds
from olora_ray.search.problem import Executor, Problem
from olora_ray.search.race import entrant_count, race
from olora_ray.search.recipes import bolder_recipes
from olora_ray.search.second_look import SecondLook
from olora_ray.search.space.space import Space
from olora_ray.search.survey import Survey


def _at_once(problem: Problem) -> int:
    return max(min(problem.streams - 1, CONSTANTS_AT_ONCE), entrant_count(problem), 1)


def _first_constants(space: Space, passes: int) -> int:
    """Count the constants that are tried before any survey, out of so many passes."""
    if not space.is_free or passes <= LADDER_RUNGS:
        return passes
    return min(passes // 2, LADDER_RUNGS + len(space.whole_run_dimensions()) * max(passes // 8, 1))


def _tries_recipes(space: Space, passes: int) -> bool:
    """Say whether to try recipes. The smallest budgets go to the strength alone."""
    return passes > LADDER_RUNGS and bool(bolder_recipes(space))


def _certain_constants(problem: Problem) -> int:
    """Count the constant values of λ1 that are tried, whatever they score."""
    space = problem.space
    if "lambda1" not in space.rules or space.branches:
        return 0
    if _tries_recipes(space, problem.streams):
        return 1  # A recipe of more epochs may leave too little for the other strengths.
    return min(_first_constants(space, problem.streams), LADDER_RUNGS)


@strategy(
    "stagewise",
    parallel=_at_once,
    flags=("cells", "match", "rank_cost"),
    tries_constants=_certain_constants,
    races_kinds=True,
    pools_orders=True,
)
def search(problem: Problem, executor: Executor) -> None:
    """Search the problem, and the other orders of its pool."""
    budget = Budget(problem, executor)
    published = {executor.submit(member.baseline_runs()): member for member in problem.pool}
    kind = race(problem, executor, budget) if problem.space.branches else problem.space
    constants = ConstantTrials(problem, executor, budget, kind or problem.space)
    tried = int(kind is not problem.space)  # The race has tried the first constant.
    passes = int(budget.left()) + tried - len(problem.others)
    if kind and _tries_recipes(kind, passes):
        constants.choose_recipe(beside=published)
        tried, published = 1, {}
    constants.try_more(_first_constants(kind, passes) - tried if kind else 0, beside=published)
    if not (kind and (best := _best(problem, executor, budget))):
        return
    if kind.is_free and kind.contains(best[0][0].run.settings):
        survey = Survey(problem, executor, budget, kind)
        if second_look := _explore(problem, executor, budget, survey, constants):
            second_look.hold(executor, survey.evidence)
            return
    constants.try_more(int(budget.left()))
    _best(problem, executor, budget)


def _explore(
    problem: Problem, executor: Executor, budget: Budget, survey: Survey, constants: ConstantTrials
) -> SecondLook | None:
    """Take turns at siblings and constants, until only the cost of a second look is left.

    Returns that second look, or None if no changes deserve one that the budget can pay for.
    """
    is_turn_of_siblings = True
    while True:
        best = _best(problem, executor, budget)
        assert best is not None
        survey.take_in_trials()
        look = _look_that_is_due(problem, budget, survey, best)
        reserve = budget.left() - budget.left(look.runs()) if look else 0.0
        a_constant = budget.price(result.run for result in flat(best))
        a_look = a_constant * (2 * rounds(problem) + 1)
        # With no look due, first spend only what leaves one possible.
        reserves = [reserve] if look else [a_look, a_constant]
        affords = partial(constants.affords, reserve=reserve)
        if not is_turn_of_siblings and constants.try_one(
            survey.better_constant(best, affords, caution=1), reserve
        ):
            is_turn_of_siblings = True
        elif any(survey.try_siblings(best, left) for left in reserves):
            is_turn_of_siblings = False
        elif not constants.try_one(survey.better_constant(best, affords, caution=0), reserve):
            return look


def _look_that_is_due(
    problem: Problem, budget: Budget, survey: Survey, best: OnEachOrder
) -> SecondLook | None:
    """Return a second look that the budget can pay for, if need be without the dearer changes."""
    for may_cost_more in (True, False):
        look = SecondLook(problem, best, survey.task_changes(best, may_cost_more=may_cost_more))
        if look.changes and budget.affords(look.runs()):
            return look
    return None


def _best(problem: Problem, executor: Executor, budget: Budget) -> OnEachOrder | None:
    """Return the best constant, and pay for training it on the other orders."""
    best = best_constant(problem, executor)
    budget.pay(trial for other in problem.others for trial in other.ended)
    return best
