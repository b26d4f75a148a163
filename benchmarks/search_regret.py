"""Regret against stages spent, for the real strategies on simulated tasks.

    python -m benchmarks.search_regret

Regret is the true accuracy of the best schedule minus that of the one a search returns. The tasks
are simulated, so the figures compare strategies and say nothing about O-LoRA.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np
from tabulate import tabulate

from benchmarks.simulation import (
    RECIPE_SPACE,
    AlikeStream,
    AnyRateStream,
    FlatStream,
    Simulation,
    Stream,
    searched,
)
from olora_ray.search.problem import Problem
from olora_ray.search.strategies import joint

Search = Callable[[int, int], tuple[list[Problem], Simulation]]
"""Searches the tasks of a seed with a budget."""


def whole_schedules(seed: int, trials: int, **options: int) -> tuple[list[Problem], Simulation]:
    """Search with `joint` alone, without the contest that confirmation would add."""
    problem, simulation = Stream(seed).problem(trials), Simulation(Stream(seed))
    joint.search(problem, simulation, **options)
    return [problem], simulation


SEARCHES: dict[str, Search] = {
    "stagewise": lambda seed, trials: searched([Stream(seed)], trials),
    "three-orders": lambda seed, trials: searched([Stream(seed, 15, n) for n in (4, 5, 6)], trials),
    "joint": whole_schedules,
    "random": partial(whole_schedules, random_starts=10**9),  # pruned like joint
    "alike": lambda seed, trials: searched([AlikeStream(seed)], trials),
    "recipe": lambda seed, trials: searched([AnyRateStream(seed)], trials, RECIPE_SPACE),
    "same-recipe": lambda seed, trials: searched([Stream(seed)], trials, RECIPE_SPACE),
    "flat": lambda seed, trials: searched([FlatStream(seed)], trials),
}
BUDGETS = {"stagewise": [4, 6, 8, 16], "three-orders": [5], "alike": [8, 16], "recipe": [4, 8]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--trials", type=int, nargs="+", help="in place of each search's own budgets"
    )
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    rows = [
        [name, trials, *summary(SEARCHES[name](seed, trials) for seed in seeds)]
        for name in arguments.searches
        for trials in arguments.trials or BUDGETS.get(name, [8])
    ]
    print(f"Mean ± standard error over {len(seeds)} seeds:")
    print(tabulate(rows, ["search", "--trials", "stages", "regret", "constants"], "github"))
    for name, column in (("the best constant", 1), ("the published schedule", 2)):
        regrets = [truth(Stream, seed, 5)[0] - truth(Stream, seed, 5)[column] for seed in seeds]
        print(f"True regret of {name} on order 5: {mean_and_error(regrets)}")


def summary(searches: Iterable[tuple[list[Problem], Simulation]]) -> list[str]:
    """Return the stages that the budget paid for, the regret, and the share of constant winners."""
    stages, regrets, constants = [], [], []
    for problems, simulation in searches:
        stages.append(len(simulation.stages) - sum(len(problem.order) for problem in problems))
        own = []
        for problem in problems:
            assert problem.winner
            stream, found = simulation.streams[problem.order], problem.winner[0].run.settings
            best = truth(type(stream), stream.seed, int(problem.order.name))[0]
            own.append(best - stream.accuracy(found))
            constants.append(problem.space.is_constant(found))
        regrets.append(np.mean(own))
    return [f"{np.mean(stages):.0f}", mean_and_error(regrets), f"{np.mean(constants):.0%}"]


@cache
def truth(kind: type[Stream], seed: int, order: int) -> tuple[float, float, float]:
    """Return the true accuracy of the best schedule, the best constant and the published one."""
    stream = kind(seed, 15, order)
    space = stream.problem(1).space
    return *stream.best(space), stream.accuracy(space.base)


def mean_and_error(values: Sequence[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.2f}"


if __name__ == "__main__":
    main()
