"""The tokens that the default study scores, with and without the sample of the inner cells.

    python -m benchmarks.scored_tokens

They are counted, from the benchmark's numbers of rows and the lengths in lengths.json. Each of the
search's streams is taken to score every cell, and no two runs to share a stage.
"""

import json
from pathlib import Path
from statistics import fmean

from tabulate import tabulate

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.runs.evaluations import scored_tasks
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings

ROWS = {
    **{"MNLI": (3000, 7600), "CB": (250, 56), "RTE": (2000, 277), "QQP": (2000, 7600)},
    **{"yelp": (5000, 7600), "amazon": (5000, 7600), "SST-2": (2000, 872), "IMDB": (2000, 7600)},
    **{"dbpedia": (14000, 7600), "agnews": (4000, 7600), "yahoo": (10000, 7600)},
    **{"BoolQA": (2000, 3270), "MultiRC": (2000, 4848), "WiC": (2000, 638), "COPA": (400, 100)},
}
"""The training and test rows of each task in the authors' release."""
LENGTHS = json.loads(Path(__file__).with_name("lengths.json").read_text())
SCHEDULES = 4
"""Confirmation runs the winner, the best constant, the published schedule and no constraint."""


def tokens(order: Order, seed: int, matrix: str, split: str) -> float:
    """Count what one run scores."""
    settings = Settings().updated({"matrix": matrix}, "").fitted(order, "")
    run, total = Run(order, seed, settings, "confirmation", "", (split,)), 0.0
    for position in range(1, len(order) + 1):
        for task in scored_tasks(run, position):
            train, test = ROWS[task]
            rows = test if split == "test" else min(settings.validation_rows, train // 5)
            total += rows * sum(map(fmean, LENGTHS[task].values()))
    return total


def main() -> None:
    preset, rows = PRESETS["paper"], []
    for order in (Order.of(ORDERS[number]) for number in (4, 5, 6)):
        search = (preset.trials + 1) * tokens(order, 1, "seen", "validation")
        seeds = range(1001, 1001 + preset.confirm)
        whole, *others = (
            search + SCHEDULES * sum(tokens(order, seed, matrix, "test") for seed in seeds)
            for matrix in ("seen", "sampled", "diagonal")
        )
        rows.append([order.name, whole / 1e6, *(100 * own / whole for own in (*others, search))])
    headings = ["order", "M tokens, every cell", "% sampled", "% diagonal", "% the search alone"]
    print(tabulate(rows, headings, "github", floatfmt=".0f"))


if __name__ == "__main__":
    main()
