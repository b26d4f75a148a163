"""Write a run metric as a weighted sum of cells, which tells whose answers its interval needs."""

import numpy as np
import pandas as pd

from olora_ray.analysis.results import CELL, Results

_MEASURED = ["run_id", "split", "positions", "metric"]


def cell_weights(matrix: np.ndarray, metric: str) -> np.ndarray:
    """Return the weight of each cell in a metric of `accuracy_matrix.matrix_metrics`.

    Args:
        matrix: (tasks + 1, tasks), with the untrained model in row 0. Forgetting counts from the
            cell in which a task peaked, and that choice is taken as given.
    """
    end = matrix.shape[1]
    tasks, weights = np.arange(end), np.zeros(matrix.shape)
    old = tasks[:-1]
    if metric == "average_accuracy":
        weights[end] = 1 / end
    elif metric == "learning_accuracy":
        weights[tasks + 1, tasks] = 1 / end
    elif metric == "forward_transfer":
        weights[old + 1, old + 1], weights[0, 1:] = 1 / len(old), -1 / len(old)
    elif metric == "backward_transfer":
        weights[end, old], weights[old + 1, old] = 1 / len(old), -1 / len(old)
    else:
        peaks = [task + 1 + matrix[task + 1 : end, task].argmax() for task in old]
        weights[peaks, old], weights[end, old] = 1 / len(old), -1 / len(old)
    return weights


def metric_cells(results: Results, wanted: pd.DataFrame) -> pd.DataFrame:
    """Return the cells, each with its `weight`, of a `metric` of each run after `positions`."""
    orders = dict(zip(results.runs.run_id, results.runs.tasks, strict=True))
    rows = []
    for key in wanted[_MEASURED].drop_duplicates().itertuples(index=False):
        matrix = results.matrices[key.run_id, key.split][: key.positions + 1, : key.positions]
        weights = cell_weights(matrix, key.metric)
        rows += [
            (*key, position, orders[key.run_id][task], weights[position, task])
            for position, task in zip(*weights.nonzero(), strict=True)
        ]
    cells = pd.DataFrame(rows, columns=[*_MEASURED, "position", "eval_task", "weight"])
    return cells.merge(results.scores[["run_id", "split", "position", "eval_task", *CELL]])
