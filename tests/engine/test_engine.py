import numpy as np
import pytest

from olora_ray.domain.evaluation import Evaluation
from olora_ray.testing import tiny
from olora_ray.testing.contract import assert_same
from tests.engine import scenarios

HOW = Evaluation("task", "test", "rows")


def test_with_dropout_a_resumed_run_equals_an_unbroken_one():
    assert_same(*scenarios.unbroken_and_resumed(tiny.engine), tolerance=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_results_do_not_depend_on_what_the_engine_did_before(precision):
    def load():
        return tiny.model(precision)

    rng, rows = np.random.default_rng(0), tiny.examples(5)
    busy, histories = tiny.engine(load), [[]]
    for _ in range(6):  # a random tree of stages
        history = histories[rng.integers(len(histories))]
        stage = tiny.stage(len(history) + 1, rank=int(rng.integers(1, 5)), lambda1=1.0, dropout=0.1)
        trained = busy.train(history, stage, rows)
        assert_same([trained], [tiny.engine(load).train(history, stage, rows)], tolerance=0)
        histories.append([*history, trained.learned.state])
        other = histories[rng.integers(len(histories))]
        fresh = tiny.engine(load).score(other, rows, HOW)
        np.testing.assert_array_equal(busy.score(other, rows, HOW).loss, fresh.loss)


def test_training_lowers_the_loss_that_scoring_reports():
    engine, rows = tiny.engine(), tiny.examples(8)
    state = engine.train([], tiny.stage(epochs=5), rows).learned.state
    before, after = (engine.score(history, rows, HOW).loss.mean() for history in ([], [state]))
    assert after < before - 0.3


def test_stages_leave_nothing_behind():
    assert scenarios.growth(tiny.engine) == 0
