"""Training noise: how far a task's accuracy moves by chance, whichever rows it is scored on.

Another seed, another rounding or a change to any setting sends training another way. So runs that
share their seed still differ by this noise.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from olora_ray.runs.run import RunResult

USUAL_POINTS = 3.3
"""The noise of a task on t5-small, as a standard deviation (docs/results/search.md)."""
_USUAL_WEIGHT = 4
"""How many repeated tasks `USUAL_POINTS` counts for, beside those of a study."""


def training_noise(repeats: Iterable[Sequence[RunResult]]) -> float:
    """Estimate the noise of one task in one run, as a standard deviation in points.

    Args:
        repeats: for each schedule, its runs on any seeds and orders, all at the same position.
    """
    total, weight = _USUAL_WEIGHT * USUAL_POINTS**2, _USUAL_WEIGHT
    for runs in repeats:
        by_task = defaultdict(list)
        for result in runs:
            for task, answers in result.answers("validation").items():
                by_task[result.run.order, task].append(100 * answers.scores)
        for scores in map(np.array, by_task.values()):
            seeds, rows = scores.shape
            if seeds > 1 and rows > 1:
                # Single rows flip by chance too. The error of the rows counts that part already.
                apart = scores - scores.mean(axis=0)
                flips = apart.var(axis=1, ddof=1).sum() / rows
                total += float(np.square(apart.mean(axis=1)).sum() - flips)
                weight += seeds - 1
    return math.sqrt(max(total, 0) / weight)
