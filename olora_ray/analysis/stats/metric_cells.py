"""Write a run metric as a weighted sum of cells, which tells whose answers its interval needs."""

import numpy as np
import pandas as pd

from olora_ray.analysis.results import CELL, Results, earlier_tasks_by_run
from olora_ray.domain.accuracy_matrix import peak_weights

_MEASURED = ["run_id", "split", "positions", "metric"]


def cell_weights(matrix: np.ndarray, metric: str) -> np.ndarray:
    """Return the weight of each cell in a metric of `accuracy_matrix.matrix_metrics`.

    Args:
        matrix: (tasks + 1, tasks + the tasks of earlier runs), with the model before the first task
            in row 0. Forgetting counts from the cell in which a task peaked, and that choice is
            taken as given.
    """
    end, count = len(matrix) - 1, matrix.shape[1]
    tasks, weights = np.arange(end), np.zeros(matrix.shape)
    old = np.append(tasks[:-1], np.arange(end, count))
    starts = np.where(old < end, old + 1, 0)
    if metric == "average_accuracy":
        weights[end] = 1 / count
    elif metric == "learning_accuracy":
        weights[tasks + 1, tasks] = 1 / end
    elif metric == "forward_transfer":
        weights[tasks[1:], tasks[1:]], weights[0, 1:end] = 1 / (end - 1), -1 / (end - 1)
    elif metric == "backward_transfer":
        weights[end, old], weights[starts, old] = 1 / len(old), -1 / len(old)
    else:
        pairs = zip(starts, old, strict=True)
        peaks = [start + matrix[start:end, task].argmax() for start, task in pairs]
        # In a sample, the rise of one task to its peak stands for that of several.
        stands_for = np.append(peak_weights(matrix[1:, :end]), np.ones(count - end))
        weights[starts, old], weights[end, old] = (1 - stands_for) / len(old), -1 / len(old)
        weights[peaks, old] += stands_for / len(old)
    return weights


def metric_cells(results: Results, wanted: pd.DataFrame) -> pd.DataFrame:
    """Return the cells, each with its `weight`, of a `metric` of each run after `positions`."""
    orders = dict(zip(results.runs.run_id, results.runs.tasks, strict=True))
    earlier, rows = earlier_tasks_by_run(results.runs), []
    for key in wanted[_MEASURED].drop_duplicates().itertuples(index=False):
        own, before, _ = results.until(key.run_id, key.split, key.positions)
        matrix = np.hstack([own, before])
        weights = cell_weights(matrix, key.metric)
        tasks = [*orders[key.run_id][: key.positions], *earlier[key.run_id]]
        rows += [
            (*key, position, tasks[task], weights[position, task])
            for position, task in zip(*weights.nonzero(), strict=True)
        ]
    cells = pd.DataFrame(rows, columns=[*_MEASURED, "position", "eval_task", "weight"])
    return cells.merge(results.scores[["run_id", "split", "position", "eval_task", *CELL]])
