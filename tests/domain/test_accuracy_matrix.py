import math

import numpy as np
import pytest

from olora_ray.domain.accuracy_matrix import matrix_metrics

MATRIX = np.array([[80, 95, 10], [90, 70, 40], [50, 60, 100]], dtype=float)


def test_metrics_match_a_matrix_worked_out_on_paper():
    assert matrix_metrics(MATRIX, np.array([5, 15, 30])) == pytest.approx(
        {
            "average_accuracy": 70,
            "learning_accuracy": 250 / 3,
            "backward_transfer": (-30 - 10) / 2,
            "forgetting": (40 + 10) / 2,
            "forward_transfer": (80 + 10) / 2,
        }
    )


@pytest.mark.parametrize(
    ("cell", "missing"),
    [
        ((1, 0), {"forgetting"}),
        ((0, 0), {"learning_accuracy", "backward_transfer", "forgetting"}),
        ((2, 0), {"average_accuracy", "backward_transfer", "forgetting"}),
        ((0, 1), {"forward_transfer"}),
        ((0, 2), set()),
    ],
)
def test_a_missing_cell_takes_just_the_metrics_that_need_it(cell, missing):
    matrix = MATRIX.copy()
    matrix[cell] = np.nan
    metrics = matrix_metrics(matrix, np.zeros(3))
    assert {name for name, value in metrics.items() if math.isnan(value)} == missing


def test_one_task_has_an_accuracy_and_nothing_to_forget():
    metrics = matrix_metrics(np.array([[61.0]]))
    assert metrics["average_accuracy"] == metrics["learning_accuracy"] == 61
    assert math.isnan(metrics["forgetting"]) and math.isnan(metrics["backward_transfer"])
