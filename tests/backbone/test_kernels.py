import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close

from olora_ray.backbone import kernels


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.1, 0.5, 1.0])
def test_dropout_drops_at_its_rate_and_scales_the_rest(rate):
    result = kernels.dropout(torch.ones(999, 1001), rate)
    assert float((result == 0).float().mean()) == pytest.approx(rate, abs=0.002)
    kept = result[result != 0]
    assert_close(kept * (1 - rate), torch.ones_like(kept), rtol=2e-5, atol=0)


def test_dropout_masks_are_independent_and_follow_torchs_seed():
    ones = torch.ones(200_000)
    first, second = kernels.dropout(ones, 0.5), kernels.dropout(ones, 0.5)
    neighbours = [first.roll(shift) for shift in (1, 2, 3, 4)]
    correlations = torch.corrcoef(torch.stack([first, second, *neighbours]))[0, 1:]
    assert correlations.abs().max() < 0.01
    torch.manual_seed(0)
    assert torch.equal(kernels.dropout(ones, 0.5), first)


def test_attention_with_dropout_is_plain_attention_with_weights_dropped():
    query, key = torch.randn(2, 3, 2, 40, 8)
    bias, identity = torch.randn(1, 2, 40, 40), torch.eye(40).expand(3, 2, 40, 40)
    weights = scaled_dot_product_attention(query, key, identity, bias, scale=1.0)
    dropped = kernels.attend(query, key, identity, bias, 0.25)
    assert float((dropped == 0).float().mean()) == pytest.approx(0.25, abs=0.02)
    assert_close(dropped, weights * (dropped != 0) / 0.75)


def test_attention_with_dropout_has_the_gradient_of_the_weights_that_it_kept():
    query, key, value = (part.requires_grad_() for part in torch.randn(3, 3, 2, 40, 8))
    bias = torch.randn(1, 2, 40, 40).index_fill(3, torch.tensor([38, 39]), -torch.inf)
    inputs = query, key, value, bias.requires_grad_()
    torch.manual_seed(1)
    ours = kernels.attend(*inputs, 0.25)
    torch.manual_seed(1)
    plain = kernels.dropout((query @ key.mT + bias).softmax(dim=-1), 0.25) @ value
    assert_close(ours, plain)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, inputs, direction) for y in (ours, plain)))


def feed_forward_inputs(shift):
    """The larger the shift, the fewer units are on."""
    states, up, down = torch.randn(50, 16), torch.randn(64, 16) / 4, torch.randn(16, 64)
    states[:, 0], up[:, 0] = 1, -shift
    states[[0, 20, -1], 1:] = 0  # tokens without any active unit
    return states.requires_grad_(), up, down


@pytest.mark.parametrize("shift", [0.01, 1.5, 100.0], ids=["dense", "sparse", "all off"])
def test_skipping_units_changes_neither_the_output_nor_the_gradient(shift):
    states, up, down = feed_forward_inputs(shift)
    ours, plain = kernels.relu_feed_forward(states, up, down, 0.0), (states @ up.T).relu() @ down.T
    assert_close(ours, plain)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, states, direction) for y in (ours, plain)))


@pytest.mark.parametrize("shift", [0.01, 1.5], ids=["dense", "sparse"])
def test_active_units_are_dropped_in_both_directions(shift):
    states, up, _ = feed_forward_inputs(shift)
    ours, hidden = kernels.relu_feed_forward(states, up, torch.eye(64), 0.5), (states @ up.T).relu()
    assert float((ours > 0).sum() / (hidden > 0).sum()) == pytest.approx(0.5, abs=0.1)
    plain = hidden * (ours != 0) * 2
    assert_close(ours, plain)
    assert_close(*(torch.autograd.grad(y.sum(), states) for y in (ours, plain)))


def test_a_weight_that_changes_in_place_is_read_again():
    states, up, down = feed_forward_inputs(1.5)
    before = kernels.relu_feed_forward(states, up, down, 0.0)
    assert_close(kernels.relu_feed_forward(states, up, down.mul_(2), 0.0), 2 * before)


@pytest.mark.parametrize("shift", [0.01, 1.5], ids=["dense", "sparse"])
def test_units_are_skipped_in_bf16_too(shift):
    states, up, down = (part.bfloat16() for part in feed_forward_inputs(shift))
    ours, plain = kernels.relu_feed_forward(states, up, down, 0.0), (states @ up.T).relu() @ down.T
    assert_close(ours, plain, rtol=0.02, atol=0.05)
    gradients = (torch.autograd.grad(y.sum(), states) for y in (ours, plain))
    assert_close(*gradients, rtol=0.02, atol=0.2)


def test_the_frozen_norm_is_torchs_in_both_directions():
    states, weight = torch.randn(3, 7, 16), torch.randn(16)
    states[0, 0], states[1, 1] = 0, 1e4 * states[1, 1]
    states.requires_grad_()
    ours = kernels.frozen_rms_norm(states, weight, 1e-6)
    plain = torch.nn.functional.rms_norm(states, [16], weight, 1e-6)
    assert_close(ours, plain)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, states, direction) for y in (ours, plain)))
