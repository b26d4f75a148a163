"""The model that pools the stages of all tasks."""

import numpy as np
import pytest

from olora_ray.search.regression import Inputs, Regression, Sizes

USUAL = Sizes(level=30, shared=4, own=2, noise=4)
TASKS = 15


def slopes_found(true_slopes, seed):
    """Fit 8 noisy stages a task, and return each task's estimated slope and its standard error."""
    draw = np.random.default_rng(seed)
    tasks, units = np.repeat(np.arange(TASKS), 8), draw.random((8 * TASKS, 2))
    outcomes = draw.normal(0, 15, TASKS)[tasks] + true_slopes[tasks] * units[:, 0]
    seen = Inputs(tasks, units, np.ones(len(tasks)))
    model = Regression(seen, outcomes + draw.normal(0, 4, len(tasks)), [True, True], USUAL)
    ends = np.tile([[0.1, 0.5], [0.9, 0.5]], (TASKS, 1))
    at = Inputs(np.repeat(np.arange(TASKS), 2), ends, np.ones(2 * TASKS))
    differences = np.kron(np.eye(TASKS), [-1, 1]) / 0.8
    return differences @ model.mean(at), np.sqrt(model.variance(at, differences))


@pytest.mark.parametrize("seed", range(3))
def test_tasks_that_respond_alike_get_one_effect(seed):
    slopes, _ = slopes_found(np.full(TASKS, 10.0), seed)
    assert slopes.mean() == pytest.approx(10, abs=4)
    assert slopes.std() < 2  # Each task's own line would be off by about 5.


@pytest.mark.parametrize("seed", range(3))
def test_tasks_that_differ_get_their_own_effects_within_their_errors(seed):
    truth = np.linspace(-30, 30, TASKS)
    slopes, errors = slopes_found(truth, seed)
    assert np.corrcoef(slopes, truth)[0, 1] > 0.9
    assert 0.5 < np.std((slopes - truth) / errors) < 1.5
