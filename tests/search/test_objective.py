import numpy as np
import pytest

from olora_ray.data.orders import Order
from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.settings import Settings
from olora_ray.search.objective import Objective
from olora_ray.store.stages import Record, StageResult


def outcome(*tasks, loss=0.0):
    order = Order.of([f"task{index}" for index in range(len(tasks))])
    answers = {
        Evaluation(name, "validation", ""): Answers(
            np.arange(len(rows)), np.array(rows, bool), np.full(len(rows), loss, np.float32)
        )
        for name, rows in zip(order.tasks, tasks, strict=True)
    }
    run = Run(order, 1, Settings().fitted(order, ""), "trial", "sample")
    return RunResult(
        run, "id", (*[StageResult(Record())] * len(tasks), StageResult(Record(), answers))
    )


def test_the_mean_is_over_tasks_and_not_over_rows():
    assert Objective().value([outcome([1, 1], [1, 0, 0, 0])]) == 62.5


def test_loss_breaks_a_tie_but_not_a_lead():
    value = Objective().value
    assert value([outcome([1, 0], loss=0.5)]) > value([outcome([1, 0], loss=0.6)])
    lead, trail = [1] * 51 + [0] * 49, [1] * 50 + [0] * 50
    assert value([outcome(lead, loss=99)]) > value([outcome(trail, loss=0)])


def test_a_loss_that_is_not_a_number_counts_as_the_worst():
    assert Objective().value([outcome([1, 0], loss=np.nan)]) == 49


def test_gain_and_standard_error_by_hand():
    # Row gains are 100, 0, 0, 0 and 0, 0: variances of the mean 625 and 0, over 2 tasks.
    new, old = [outcome([1, 1, 0, 0], [1, 0])], [outcome([0, 1, 0, 0], [1, 0])]
    gain = Objective().gain(new, old, noise=0)
    assert (gain.mean, gain.standard_error) == pytest.approx((12.5, 12.5))
    assert not gain.is_clear
    # Each of two runs has a noise of 3 at each of 2 tasks.
    assert Objective().gain(new, old, noise=3).standard_error ** 2 == pytest.approx(12.5**2 + 9)


def test_more_seeds_shrink_the_training_noise_but_not_the_error_of_the_rows():
    new, old = outcome([1, 1, 1, 0]), outcome([0, 0, 1, 0])
    of_rows = Objective().gain([new], [old], noise=0).standard_error ** 2
    variances = [
        Objective().gain([new] * n, [old] * n, noise=6).standard_error ** 2 for n in (1, 3)
    ]
    assert variances == pytest.approx([of_rows + 72, of_rows + 24])


def test_rank_costs_by_its_total():
    assert Objective(rank_cost=0.5).value([outcome([1], [1])]) == 100 - 0.5 * 16
