"""The metrics of continual learning, from a run's accuracy matrix."""

import math
from typing import NamedTuple

import numpy as np

METRICS = (
    "average_accuracy",
    "learning_accuracy",
    "backward_transfer",
    "forgetting",
    "forward_transfer",
)
HEADLINE_METRICS = ["average_accuracy", "learning_accuracy", "forgetting"]


def matrix_metrics(
    matrix: np.ndarray,
    untrained: np.ndarray | None = None,
    earlier: np.ndarray | None = None,
    *,
    is_sampled: bool = False,
) -> dict[str, float]:
    """Compute every metric of one run. A metric that needs a missing cell is NaN.

    Args:
        matrix: (tasks, tasks). `matrix[j, i]` is the accuracy on the task at position i + 1
            after position j + 1, NaN where it was not scored.
        untrained: (tasks,), the untrained model's accuracy on each task.
        earlier: (tasks + 1, earlier tasks), the accuracy on the tasks of earlier runs, from before
            this run on. They count in the average, and in what is forgotten since that first row.
        is_sampled: whether only a random sample of the tasks was scored after every stage. Their
            peaks then stand for all, so that forgetting is estimated without bias.
    """
    matrix = np.asarray(matrix, dtype=float)
    if not len(matrix):
        return dict.fromkeys(METRICS, math.nan)
    last, learned = matrix[-1], matrix.diagonal()
    before_last = matrix[:-1, :-1]
    # A task's peak counts from when it was learned, so cells above the diagonal are masked.
    peak = np.where(np.tri(len(before_last), dtype=bool), before_last, -np.inf).max(
        axis=0, initial=-np.inf
    )
    if is_sampled:
        weights, rise = peak_weights(matrix), peak - learned[:-1]
        peak = learned[:-1] + weights * np.where(weights == 0, 0, rise)
    start = np.nan if untrained is None else np.asarray(untrained, dtype=float)[1:]
    old = np.zeros((len(matrix) + 1, 0)) if earlier is None else earlier
    terms = (
        np.append(last, old[-1]),
        learned,
        np.append((last - learned)[:-1], old[-1] - old[0]),
        np.append(peak - last[:-1], old[:-1].max(axis=0) - old[-1]),
        matrix.diagonal(1) - start,
    )
    return {
        name: float(values.mean()) if len(values) else math.nan
        for name, values in zip(METRICS, terms, strict=True)
    }


def peak_weights(matrix: np.ndarray) -> np.ndarray:
    """Say for how many tasks each one's peak stands: 1 if all were scored after every stage.

    Args:
        matrix: (tasks, tasks), as for `matrix_metrics`. The result leaves out the last task.
    """
    inner = len(matrix) - 2
    is_followed = np.array([not np.isnan(matrix[task:, task]).any() for task in range(inner)], bool)
    weight = inner / is_followed.sum() if is_followed.any() else math.nan
    return np.append(is_followed * weight, np.ones(min(len(matrix) - 1, 1)))


class RunMatrix(NamedTuple):
    """A run's accuracy after each position. Row 0 is the model before its first task."""

    own: np.ndarray
    """(tasks + 1, tasks)"""
    earlier: np.ndarray
    """(tasks + 1, the tasks of the runs that it goes on from)"""
    is_sampled: bool = False

    def metrics(self) -> dict[str, float]:
        return matrix_metrics(self.own[1:], self.own[0], self.earlier, is_sampled=self.is_sampled)


def is_learned(best: float, most_common: float) -> bool:
    """Say whether a task's best accuracy passes that of its most common answer, beyond rounding."""
    return best > most_common + 1e-6
