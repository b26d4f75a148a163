"""Regret against stages spent, for the real strategies on simulated tasks.

    python -m benchmarks.search_regret

Regret is the true accuracy of the best schedule minus that of the one a search returns. The tasks
are simulated, so the figures compare strategies and say nothing about O-LoRA.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from tabulate import tabulate

from benchmarks.simulation import Simulation, Stream
from olora_ray.search.strategies import joint, stagewise

STRATEGIES: dict[str, Callable[..., None]] = {
    "stagewise": stagewise.search,
    "joint": joint.search,
    "random": partial(joint.search, random_starts=10**9),  # pruned like joint
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--trials", type=int, nargs="+", default=[4, 8, 20, 40])
    parser.add_argument("--strategies", nargs="+", choices=STRATEGIES, default=list(STRATEGIES))
    arguments = parser.parse_args()
    regrets, spent, references = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        stream = Stream(seed)
        first = stream.problem(1)
        best, constant = stream.best(first.space)
        references["the published schedule"].append(best - stream.accuracy(first.space.base))
        references["the truly best constant"].append(best - constant)
        for name in arguments.strategies:
            # Joint's notes let a larger budget go on from a smaller one.
            simulation = Simulation(stream)
            for streams in sorted(arguments.trials):
                if name == "stagewise":
                    simulation = Simulation(stream)
                problem = stream.problem(streams)
                STRATEGIES[name](problem, simulation)
                assert problem.winner
                regrets[name, streams].append(
                    best - stream.accuracy(problem.winner[0].run.settings)
                )
                spent[name, streams].append(len(simulation.stages) - len(stream.order))
    rows = [
        [streams]
        + [
            f"{mean_and_error(regrets[name, streams])} ({np.mean(spent[name, streams]):.0f})"
            for name in arguments.strategies
        ]
        for streams in sorted(arguments.trials)
    ]
    print(f"Regret in points, mean ± standard error over {arguments.seeds} seeds (stages spent):")
    print(tabulate(rows, ["--trials", *arguments.strategies], tablefmt="github"))
    for name, values in references.items():
        print(f"Regret of {name}: {mean_and_error(values)}")


def mean_and_error(values: Sequence[float] | np.ndarray) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.2f}"


if __name__ == "__main__":
    main()
