"""oneDNN's products are torch's, whichever CPU the tests run on."""

import pytest
import torch
from torch.nn.functional import linear
from torch.testing import assert_close

from benchmarks.workload import SHAPES, Random, stage
from olora_ray.backbone import cpu, products

ONEDNN = "mkldnn::_linear_pointwise"

pytestmark = pytest.mark.skipif(
    not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN"
)


@pytest.fixture(autouse=True)
def on_amd(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(products, "prefers_onednn", lambda: True)


def calls_of_onednn(work):
    with torch.profiler.profile() as profile:
        work()
    return sum(event.name == ONEDNN for event in profile.events())


WEIGHTS = {
    "plain": lambda: torch.randn(300, 256) / 16,
    "transposed": lambda: (torch.randn(256, 300) / 16).T,
    "sliced": lambda: (torch.randn(600, 300) / 16)[::2, 7:263],
}


@pytest.mark.parametrize("layout", WEIGHTS)
@pytest.mark.parametrize("rows", [(4,), (3, 7), (2, 1, 5)])
def test_the_product_and_its_first_two_gradients_are_torchs(rows, layout):
    states = torch.randn(*rows, 512)[..., ::2].requires_grad_()
    weight, bias = WEIGHTS[layout](), torch.randn(300, requires_grad=True)

    def results(multiply):
        product = multiply(states, weight, bias).tanh()
        first = torch.autograd.grad(product.sum(), (states, bias), create_graph=True)
        return product, first, torch.autograd.grad(first[0].square().sum(), states)

    assert_close(results(products.linear), results(linear), atol=1e-4, rtol=1e-4)
    assert calls_of_onednn(lambda: results(products.linear)) == 4


def test_a_product_can_be_changed_in_place_and_differentiated_row_by_row():
    states, weight = torch.randn(3, 5, 256), WEIGHTS["plain"]()

    def by_row(multiply):
        return torch.func.vmap(torch.func.grad(lambda row: multiply(row, weight).relu_().sum()))

    assert_close(by_row(products.linear)(states), by_row(linear)(states), atol=1e-4, rtol=1e-4)


def test_a_weight_in_training_gets_its_gradient():
    states, weight = torch.randn(8, 256), WEIGHTS["plain"]().requires_grad_()
    products.linear(states, weight).sum().backward()
    assert_close(weight.grad, states.sum(dim=0).expand(300, -1))


def test_autocast_is_obeyed():
    with torch.autocast("cpu", torch.bfloat16):
        assert products.linear(torch.randn(8, 256), WEIGHTS["plain"]()).dtype == torch.bfloat16


def test_a_stage_has_the_same_losses_with_either_library(monkeypatch):
    monkeypatch.setitem(SHAPES, "wide", SHAPES["tiny"] | {"d_model": 256, "num_heads": 4})
    workload, steps = Random("wide"), []
    engine, rows = workload.engine(), workload.examples("SST-2", "train", 8)
    history = workload.history(engine.after([]).network, 2)

    def train():
        steps.append(engine.train(history, stage(3, batch_size=4), rows).steps)

    assert calls_of_onednn(train)
    monkeypatch.setattr(products, "prefers_onednn", lambda: False)
    assert not calls_of_onednn(train)
    assert_close(*steps, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        ({"cpu_name": "AMD EPYC", "avx512_f": True}, True),
        ({"cpu_name": "AMD EPYC", "avx512_f": False}, False),
        ({"cpu_name": "Intel Xeon", "avx512_f": True}, False),
        ({}, False),
    ],
)
def test_onednn_is_taken_only_on_amd_with_avx512(monkeypatch, capabilities, expected):
    monkeypatch.setattr(cpu, "cpu_capabilities", lambda: capabilities)
    assert cpu.prefers_onednn.__wrapped__() is expected
