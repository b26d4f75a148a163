from copy import deepcopy
from dataclasses import replace
from itertools import product

import pytest
import torch

from olora_ray.backbone.team import Team
from olora_ray.methods import method_class
from olora_ray.methods.parts.adapters import adapted
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.settings.declarations import StageSettings
from olora_ray.testing import tiny
from olora_ray.utils.errors import InputError

OLoRA = method_class("olora")


@pytest.fixture(scope="module")
def engine():
    return tiny.engine()


@pytest.fixture(scope="module")
def history(engine):
    return tiny.states(tiny.stream(engine, [tiny.stage(1), tiny.stage(2, rank=3)]))


def learn(engine, history, **settings):
    stage = tiny.stage(len(history) + 1, **settings)
    return tiny.train(engine, history, stage, tiny.examples(8)).learned


def norm_of_update(state):
    updates = [state[f"{name}.lora_B"] @ state[f"{name}.lora_A"] for name in adapted(state)]
    return (state["scale"] * torch.cat([update.flatten() for update in updates]).norm()).item()


def initial(stage, precision="fp32"):
    method = OLoRA(tiny.model(precision), Team())
    method.begin([], stage)
    return method.end().state


def test_penalties_sum_over_every_projection_and_every_earlier_adapter():
    settings = {"target_modules": ("q", "o", "wi")}  # three shapes
    history = tiny.states(tiny.stream(tiny.engine(), [tiny.stage(p, **settings) for p in (1, 2)]))
    method = OLoRA(tiny.model(), Team())
    method.begin(history, tiny.stage(3, rank=4, **settings))
    new = method.end().state
    keys = [f"{name}.lora_A" for name in adapted(new)]
    assert len(keys) == 3 + 3 + 2
    orthogonality, size = method.penalties()
    products = [old[key] @ new[key].T for old in history for key in keys]
    torch.testing.assert_close(orthogonality, sum(product.abs().sum() for product in products))
    torch.testing.assert_close(size, sum(new[key].norm() for key in keys))


@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_earlier_adapters_and_the_base_model_never_change(engine, history, constraint):
    states, weights = deepcopy((history, engine.after(history).network.state_dict()))
    learn(engine, history, constraint=constraint, lambda1=1.0, lambda2=0.1)
    torch.testing.assert_close(history, states, rtol=0, atol=0)
    torch.testing.assert_close(engine.after(history).network.state_dict(), weights, rtol=0, atol=0)
    untouched = tiny.network().state_dict()
    torch.testing.assert_close(engine.after([]).network.state_dict(), untouched, rtol=0, atol=0)


def test_only_the_new_adapter_is_trainable(history):
    method = OLoRA(tiny.model(), Team())
    network = method.model.network
    method.begin(history, tiny.stage(3))
    assert sum(p.numel() for p in network.parameters() if p.requires_grad) == 6 * 2 * (16 + 12)
    method.restore(history)
    assert not any(p.requires_grad for p in network.parameters())


def test_siblings_share_their_initial_weights_at_any_rank_and_precision():
    small, large = initial(tiny.stage(2)), initial(tiny.stage(2, rank=6, lambda1=5.0), "bf16")
    strangers = initial(tiny.stage(2, seed=1)), initial(tiny.stage(3))
    keys = [f"{name}.lora_A" for name in adapted(small)]
    for key in keys:
        assert torch.equal(small[key], large[key][:2])
        assert not any(torch.allclose(small[key], other[key]) for other in strangers)
    assert len({small[key][0, 0].item() for key in keys}) == len(keys)


def test_a_starts_kaiming_uniform_and_b_at_zero():
    state = initial(tiny.stage(rank=64))
    for name in adapted(state):
        a = state[f"{name}.lora_A"]
        assert (a.min().item(), a.max().item()) == pytest.approx((-(16**-0.5), 16**-0.5), rel=0.02)
        assert not state[f"{name}.lora_B"].any()


def test_lambda1_lowers_the_overlap_and_lambda2_the_update(engine, history):
    free = learn(engine, history, epochs=10)
    assert learn(engine, history, epochs=10, lambda1=5.0).overlap < free.overlap / 10
    assert learn(engine, history, epochs=10, lambda2=5.0).update_norm < free.update_norm / 2
    assert learn(engine, []).overlap == 0


def test_update_norm_rescales_b_after_training_and_nothing_else(engine, history):
    free, scaled = learn(engine, history), learn(engine, history, update_norm=0.25)
    assert free.update_norm == pytest.approx(norm_of_update(free.state), rel=1e-5)
    assert (scaled.update_norm, norm_of_update(scaled.state)) == pytest.approx((0.25, 0.25), 1e-5)
    stretch = 0.25 / free.update_norm
    for key, tensor in free.state.items():
        torch.testing.assert_close(scaled.state[key], tensor * (stretch if "_B" in key else 1))
    assert scaled.overlap == free.overlap


def test_an_update_of_zero_is_not_stretched(engine):
    assert learn(engine, [], learning_rate=0.0, update_norm=1.0).update_norm == 0


@pytest.mark.parametrize(
    ("constraint", "lambda1", "position", "kept"),
    [
        ("olora", 1.0, 1, set()),
        ("random", 1.0, 1, set()),
        ("ella", 1.0, 1, set()),
        ("kfac", 1.0, 1, set()),
        ("kfac", 1.0, 2, {"lambda1", "constraint"}),
        ("clora", 0.0, 2, set()),
        ("olora", 1.0, 2, {"lambda1", "penalty", "factor"}),
        ("random", 1.0, 2, {"lambda1", "constraint", "penalty", "factor"}),
        ("ella", 1.0, 2, {"lambda1", "constraint"}),
        ("nlora", 1.0, 1, {"lambda1", "constraint"}),
        ("clora", 1.0, 1, {"lambda1", "constraint", "subspace_rank"}),
    ],
)
def test_in_effect_keeps_only_what_matters(constraint, lambda1, position, kept):
    chosen = {"constraint": constraint, "lambda1": lambda1}
    chosen |= {"penalty": "squared", "factor": "B", "subspace_rank": 3}
    others = StageSettings(lambda2=0.1, rank=3, update_norm=2.0)
    expected = replace(others, **{key: chosen[key] for key in kept})
    assert OLoRA.in_effect(replace(others, **chosen), position) == expected


def test_settings_in_effect_learn_the_same_weights(engine, history):
    rows = tiny.examples(8)
    for constraint, lambda1, position in product(CONSTRAINTS, (0.0, 1.0), (1, 2)):
        stage = tiny.stage(position, constraint=constraint, lambda1=lambda1)
        given = replace(stage.settings, penalty="squared", factor="B", subspace_rank=3)
        first, second = (
            tiny.train(engine, history[: position - 1], replace(stage, settings=own), rows).learned
            for own in (given, OLoRA.in_effect(given, position))
        )
        torch.testing.assert_close(first.state, second.state, rtol=0, atol=0)


@pytest.mark.parametrize("target", ["value", "shared", "SelfAttention"])
def test_a_target_that_is_no_linear_layer_is_refused(engine, target):
    with pytest.raises(InputError, match=f"target_modules has '{target}'.*k, lm_head, o, q, v"):
        learn(engine, [], target_modules=("q", target))
