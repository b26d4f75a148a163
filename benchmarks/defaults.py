"""Whether every constraint and method learns two easy tasks with its default settings.

    python -m benchmarks.defaults
    python -m benchmarks.defaults --preset large --only constraint=nlora method=l2p

The tasks are generated, so the figures test the defaults and say nothing about the methods. There
are two, because most constraints act only from the second task on. The status is 1 if a task was
not learned.
"""

import argparse
import itertools
import logging
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from tabulate import tabulate

from olora_ray import api
from olora_ray.methods import METHODS
from olora_ray.plugins.registry import CONSTRAINTS

LEARNED = 85
"""The test accuracy from which a task counts as learned. Guessing scores 50."""

_THINGS = "lamp kettle chair phone book pen desk bike clock bag hat oven fan rug sink sofa mug door"
_WHOSE = "The My Our Your His Her This That"
_VERBS = "is was looks seems"
_WORDS_BY_LABEL = {
    "opinions": {
        "positive": "excellent wonderful great superb lovely perfect",
        "negative": "dreadful awful terrible useless poor horrible",
    },
    "looks": {"colour": "red green blue yellow", "size": "big small huge tiny"},
}
_TEST_ROWS = 40


def write_tasks(folder: Path, rows: int) -> None:
    for task, by_label in _WORDS_BY_LABEL.items():
        parts = _WHOSE.split(), _THINGS.split(), _VERBS.split()
        lines = [
            f"{' '.join(sentence)}.,{label}\n"
            for label, words in by_label.items()
            for sentence in itertools.product(*parts, words.split())
        ]
        random.Random(0).shuffle(lines)
        (folder / task).mkdir()
        for part, own in {"test": lines[:_TEST_ROWS], "train": lines[_TEST_ROWS:][:rows]}.items():
            (folder / task / f"{part}.csv").write_text("".join(["text,label\n", *own]))


def choices() -> list[str]:
    """List each constraint, projection and method as the setting that names it."""
    projections = ["projection=nullspace", "projection=inflora"]
    methods = [f"method={name}" for name in METHODS if name != "olora"]
    return [*(f"constraint={name}" for name in CONSTRAINTS), *projections, *methods]


def learned(choice: str, data: Path, **keywords: Any) -> list[float]:
    """Return the test accuracy of each task just after it was trained."""
    settings = yaml.safe_load(f"{{{choice.replace('=', ': ')}}}")
    tasks = list(_WORDS_BY_LABEL)
    study = api.train(tasks=tasks, data=data, settings=settings, local=True, **keywords)
    matrix = study.results.matrices[study.run_ids[0], "test"][1:]
    # Joint training has only the last row.
    return list(np.where(np.isnan(matrix.diagonal()), matrix[-1], matrix.diagonal()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset")
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=200, help="the rows of each training file")
    parser.add_argument("--only", nargs="+", default=choices(), metavar="SETTING=VALUE[,…]")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    found = {}
    with tempfile.TemporaryDirectory() as data:
        write_tasks(Path(data), arguments.rows)
        for choice in arguments.only:
            with tempfile.TemporaryDirectory() as results:
                given = {"preset": arguments.preset, "model": arguments.model, "results": results}
                found[choice] = learned(choice, Path(data), seed=arguments.seed, **given)
            print(choice, *found[choice], file=sys.stderr)
    rows = [
        [name, *own, "" if min(own) >= LEARNED else "not learned"] for name, own in found.items()
    ]
    print(tabulate(rows, ["generated data", *_WORDS_BY_LABEL, ""], "github", floatfmt=".1f"))
    return int(any(row[-1] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
