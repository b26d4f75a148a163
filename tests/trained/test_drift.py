import numpy as np
import pytest
import torch

from olora_ray.backbone.batch import Batch
from olora_ray.engine import drift
from olora_ray.testing import tiny


@pytest.fixture(scope="module")
def learned():
    engine = tiny.engine(lambda: tiny.model(num_layers=2))
    return engine, tiny.states(tiny.stream(engine, [tiny.stage(1), tiny.stage(2)]))


def test_it_is_the_mean_relative_change_of_the_real_tokens(learned, monkeypatch):
    engine, history = learned
    examples = tiny.examples(6)

    def encoded(states):
        model = engine.after(states)
        rows = [Batch.of(examples, np.array([row]), tiny.CPU) for row in range(len(examples))]
        return torch.cat([model.encode(batch).states[0] for batch in rows])

    old, new = encoded(history[:1]), encoded(history)
    expected = float(((new - old).norm(dim=1) / old.norm(dim=1)).mean())
    for tokens in (2048, 30):
        monkeypatch.setattr(drift, "_TOKENS", tokens)
        found = {row[:2]: row[2] for row in drift.measure(engine, history[:1], history, examples)}
        assert list(found) == [("encoder", 1), ("encoder", 2), ("decoder", 1), ("decoder", 2)]
        assert found["encoder", 2] == pytest.approx(expected, rel=1e-4)
        assert min(found.values()) > 1e-3


def test_layers_before_the_first_changed_one_do_not_drift(learned):
    engine, (first, second) = learned
    late = {k: v for k, v in second.items() if k == "scale" or k.startswith("decoder.block.1")}
    found = drift.measure(engine, [first], [first, late], tiny.examples(200))
    assert [value > 0 for _, _, value in found] == [False, False, False, True]


def test_it_works_in_bf16_and_leaves_training_as_it_was():
    measured, untouched = (tiny.engine(lambda: tiny.model("bf16")) for _ in range(2))
    history = tiny.states(tiny.stream(measured, [tiny.stage(1)]))
    assert all(0 < value < 2 for *_, value in drift.measure(measured, [], history, tiny.examples()))
    after = [tiny.stream(e, [tiny.stage(2)], history=history)[0] for e in (measured, untouched)]
    np.testing.assert_array_equal(after[0].steps, after[1].steps)
