"""A method's own step: its hooks, and PyTorch's, on one worker with plain PyTorch.

tests/engine/test_zero.py puts the same methods through DeepSpeed.
"""

import numpy as np
import pytest

from olora_ray import testing
from olora_ray.plugins.loading import named_and_installed
from olora_ray.testing import tiny
from olora_ray.testing.contract import assert_same
from olora_ray.utils.errors import InputError
from tests.engine import scenarios
from tests.plugins.files import EXAMPLES, saved

HEAD = """
import torch
from olora_ray import api
from olora_ray.methods.olora import OLoRA

@api.method("mine")
class Mine(OLoRA):
"""


@pytest.fixture(scope="module")
def learned():
    return scenarios.with_step_hooks(tiny.engine)


def distance(first, second):
    ours, theirs = tiny.states(first)[-1], tiny.states(second)[-1]
    return max(float((ours[name] - theirs[name]).abs().max()) for name in ours)


def test_the_example_is_short_and_differs_from_its_parent_from_the_second_task_on(learned):
    assert len((EXAMPLES / "projected.py").read_text().splitlines()) < 40
    plain = tiny.stream(tiny.engine(), scenarios.AS_PUBLISHED, scenarios.ROWS)
    assert_same(learned["projected"][:1], plain[:1], 0)
    assert distance(learned["projected"], plain) > 0.01
    first, second = (one.scalars["removed_norm"] for one in learned["projected"])
    assert not first.any() and len(second) == 3 and second.all()


def test_under_gradient_descent_the_example_never_moves_a_into_the_old_row_space():
    stages = [tiny.stage(p, optimizer="sgd", learning_rate=0.3) for p in (1, 2)]
    with named_and_installed([EXAMPLES / "projected.py"]):
        engine = tiny.engine(method="projected")
        old, new = tiny.states(tiny.stream(engine, stages))
        (start,) = tiny.states(tiny.stream(engine, [tiny.stage(2, learning_rate=1e-30)], 4, [old]))
    for name in (name for name in new if name.endswith("lora_A")):
        change = new[name] - start[name]
        assert (change @ old[name].T).abs().max() < 1e-6 < change.abs().max()


def test_after_step_sets_the_weights_that_the_next_step_starts_from(learned):
    for trained in learned["clamped"]:
        largest = max(t.abs().max() for n, t in trained.learned.state.items() if "lora_B" in n)
        assert largest == pytest.approx(0.012)
        np.testing.assert_allclose(trained.scalars["largest"][1:], 0.012, rtol=1e-6)


def test_pytorchs_own_hooks_and_optimizers_act_on_the_whole_gradient():
    """Unclipped, each does just what the example does."""
    with named_and_installed([EXAMPLES / "projected.py"]):
        plain, example = (
            tiny.stream(tiny.engine(method=name), scenarios.UNCLIPPED, 7)
            for name in ("olora", "projected")
        )
    assert distance(example, plain) > 0.01
    for found in scenarios.around_the_step_hooks(tiny.engine).values():
        assert distance(found, example) < 1e-4


def test_a_hook_on_a_tensor_does_not_see_micro_batches(tmp_path):
    body = """
    def begin(self, history, stage):
        super().begin(history, stage)
        for weight in self.trained_weights().values():
            weight.register_hook(lambda gradient: gradient * gradient.abs())
    """
    file = saved(tmp_path / "mine.py", HEAD + body)
    testing.check_method("mine", plugins=[file], checks=["ignores_the_size_of_micro_batches"])


@pytest.mark.parametrize(
    ("body", "settings", "cause"),
    [
        ("def before_step(self, gradients): return gradients", {}, "must return nothing"),
        ("def after_step(self, weights): weights.clear()", {}, "keep the keys"),
        ("def step_scalars(self): return {'grad_norm': 1}", {}, "cannot name a value"),
        ("def step_scalars(self): return {'two': torch.ones(2)}", {}, "one number"),
        (
            """def penalties(self):
        for weight in self.trained_weights().values():
            weight.data = weight.data * 0.9
        return super().penalties()""",
            {},
            "steps would miss",
        ),
        (
            """def optimizer(self, parameters, rate):
        made = super().optimizer(parameters, rate)
        made.register_step_pre_hook(lambda *_: None)
        return made""",
            {"optimizer": "sgd"},
            "would drop the hooks",
        ),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_what_would_have_no_effect_is_refused(tmp_path, body, settings, cause):
    file = saved(tmp_path / "mine.py", f"{HEAD}    {body}")
    with named_and_installed([file]), pytest.raises(InputError, match=cause):
        tiny.stream(tiny.engine(method="mine"), [tiny.stage(**settings)])


@pytest.mark.slow
def test_check_method_fails_a_method_that_learns_something_else_under_deepspeed(tmp_path):
    body = """
    def losses(self, batch):
        self.rows_here = len(batch.rows)  # Only this worker's share of them.
        return super().losses(batch)

    def after_step(self, weights):
        for weight in weights.values():
            weight *= 1 - 0.02 * self.rows_here
    """
    check = {"checks": ["learns_the_same_under_deepspeed"]}
    testing.check_method("projected", plugins=[EXAMPLES / "projected.py"], **check)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        testing.check_method("mine", plugins=[saved(tmp_path / "mine.py", HEAD + body)], **check)
