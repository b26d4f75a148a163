"""Whether a search's winner holds on test rows, over many searches of the demo.

    python -m benchmarks.search_demo

Each search has another seed, and is confirmed on the same fresh seeds. The tasks are generated and
the model is a toy, so the figures test the search and say nothing about O-LoRA.
"""

import argparse
import logging
import tempfile

import numpy as np
from tabulate import tabulate

from olora_ray import api
from olora_ray.domain.labels import Label


def confirmed(results: str, seed: int, trials: int) -> tuple[float, float, bool]:
    """Return the test accuracy of the winner and of the best constant, and whether they differ."""
    study = api.tune(
        preset="demo",
        order=5,
        seed=seed,
        trials=trials,
        study=f"seed{seed}-trials{trials}",
        results=results,
        local=True,
    )
    metrics = study.results.metrics.query("split == 'test'")
    means = metrics.groupby("label").average_accuracy.mean()
    winner, constant = means[Label.WINNER], means[Label.BEST_CONSTANT]
    return winner, constant, winner != constant


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, nargs="+", default=[3, 4, 8])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    rows = []
    with tempfile.TemporaryDirectory() as results:
        for trials in arguments.trials:
            found = [confirmed(results, seed, trials) for seed in range(1, arguments.seeds + 1)]
            winner, constant, differ = np.array(found).T
            rows.append([trials, winner.mean(), constant.mean(), int(differ.sum())])
    headings = ["--trials", "winner", "best constant", "searches in which they differ"]
    print(f"Mean test accuracy over {arguments.seeds} searches:")
    print(tabulate(rows, headings, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
