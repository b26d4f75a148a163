"""The metrics of continual learning, from a run's accuracy matrix."""

import math

import numpy as np

METRICS = (
    "average_accuracy",
    "learning_accuracy",
    "backward_transfer",
    "forgetting",
    "forward_transfer",
)
HEADLINE_METRICS = ["average_accuracy", "learning_accuracy", "forgetting"]


def matrix_metrics(matrix: np.ndarray, untrained: np.ndarray | None = None) -> dict[str, float]:
    """Compute every metric of one run. A metric that needs a missing cell is NaN.

    Args:
        matrix: (tasks, tasks). `matrix[j, i]` is the accuracy on the task at position i + 1
            after position j + 1, NaN where it was not scored.
        untrained: (tasks,), the untrained model's accuracy on each task.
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
    start = np.nan if untrained is None else np.asarray(untrained, dtype=float)[1:]
    terms = (last, learned, (last - learned)[:-1], peak - last[:-1], matrix.diagonal(1) - start)
    return {
        name: float(values.mean()) if len(values) else math.nan
        for name, values in zip(METRICS, terms, strict=True)
    }


def is_learned(best: float, most_common: float) -> bool:
    """Say whether a task's best accuracy passes that of its most common answer, beyond rounding."""
    return best > most_common + 1e-6
