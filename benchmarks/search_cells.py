"""What each value of `--cells` saves a `stagewise` search, and what it costs in regret.

    python -m benchmarks.search_cells

A cell is one stage scored on one task. The tasks are simulated, as in `benchmarks.search_regret`.
"""

import argparse

import numpy as np
from tabulate import tabulate

from benchmarks.search_regret import mean_and_error
from benchmarks.simulation import Simulation, Stream
from olora_ray.runs.presets import PRESETS
from olora_ray.search.strategies import stagewise

CELLS = {"all": {"in_rounds": False}, "rounds": {}, "least": {"constant_matrix": "diagonal"}}


def searched(stream: Stream, trials: int, cells: str) -> tuple[int, float]:
    """Search, and return the number of cells that were scored and the winner's true accuracy."""
    problem, simulation = stream.problem(trials, **CELLS[cells]), Simulation(stream)
    stagewise.search(problem, simulation)
    assert problem.winner
    return len(simulation.cells), stream.accuracy(problem.winner[0].run.settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--trials", type=int, default=PRESETS["small"].trials)
    arguments = parser.parse_args()
    streams = [Stream(seed) for seed in range(1000, 1000 + arguments.seeds)]
    found = {
        name: np.array([searched(s, arguments.trials, name) for s in streams]) for name in CELLS
    }
    most, best = found["all"].T
    rows = [
        (
            name,
            round(cells.mean()),
            f"{1 - cells.sum() / most.sum():.1%}",
            mean_and_error(best - own),
        )
        for name, (cells, own) in ((name, pairs.T) for name, pairs in found.items())
    ]
    print(f"Means over {arguments.seeds} streams, with a standard error:")
    print(tabulate(rows, ["--cells", "cells", "saved", "added regret"], tablefmt="github"))


if __name__ == "__main__":
    main()
