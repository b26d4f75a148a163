import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch import nn

from olora_ray.backbone.batch import Batch
from olora_ray.methods.parts.merging import AdapterMerger
from olora_ray.testing import tiny

BATCH = Batch.of(tiny.examples(4), np.arange(4), tiny.CPU)


def logits_of(network):
    return network(input_ids=BATCH.sources, attention_mask=BATCH.mask, labels=BATCH.targets).logits


@pytest.mark.parametrize("targets", [("q", "v"), ("k", "o", "wi", "wo")])
def test_folded_adapters_equal_active_peft_adapters(targets):
    shapes = {"first": (2, 8), "second": (5, 3), "third": (1, 32)}
    stages = [
        tiny.stage(position, rank=rank, alpha=alpha, target_modules=targets)
        for position, (rank, alpha) in enumerate(shapes.values(), start=1)
    ]
    engine = tiny.engine()
    history = tiny.states(tiny.stream(engine, stages))

    configs = {
        name: LoraConfig(r=rank, lora_alpha=alpha, target_modules=list(targets))
        for name, (rank, alpha) in shapes.items()
    }
    stock = get_peft_model(tiny.network(), configs["first"], "first")
    for (name, config), state in zip(configs.items(), history, strict=True):
        if name != "first":
            stock.add_adapter(name, config)
        for key in state.keys() - {"scale"}:
            stock.base_model.model.get_submodule(key)[name].weight.data = state[key]
    stock.base_model.set_adapter(list(configs))

    folded = logits_of(engine.after(history).network)
    torch.testing.assert_close(folded, logits_of(stock.eval()), rtol=0, atol=1e-4)
    assert (folded - logits_of(engine.after(history[:2]).network)).abs().max() > 0.01
    assert torch.equal(logits_of(engine.after([]).network), logits_of(tiny.model().network))


def one_layer(dtype, rank, size):
    torch.manual_seed(0)
    layer = nn.Linear(32, 32)
    nn.init.normal_(layer.weight)
    a, b = torch.randn(rank, 32), torch.randn(32, rank) * size / rank**0.5
    state = {"0.lora_A": a, "0.lora_B": b, "scale": torch.ones(1)}
    return nn.Sequential(layer).to(dtype).requires_grad_(False), state, b @ a


@pytest.mark.parametrize("rank", [2, 24], ids=["low-rank", "dense"])
def test_in_bf16_a_small_update_survives_where_rounding_the_weights_loses_it(rank):
    model, state, update = one_layer(torch.bfloat16, rank, size=2e-4)
    weight, bias = model[0].weight, model[0].bias
    rows = torch.randn(20_000, 32).bfloat16()
    exact = rows.float() @ update.T

    def share_kept(output):
        """Outputs are rounded too, but without bias, so the update shows over many rows."""
        change = output.float() - (rows.float() @ weight.float().T + bias.float())
        return ((change * exact).sum() / exact.square().sum()).item()

    rounded = nn.functional.linear(rows, (weight.float() + update).bfloat16(), bias)
    AdapterMerger(model).fold([state])
    assert share_kept(rounded) < 0.5
    assert share_kept(model(rows)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.3)])
def test_a_folded_layer_keeps_its_bias_and_shape(dtype, tolerance):
    model, state, update = one_layer(dtype, rank=2, size=1.0)
    model[0].bias += 3
    rows = torch.randn(2, 3, 32).to(dtype)
    expected = model(rows).float() + rows.float() @ update.T
    AdapterMerger(model).fold([state])
    torch.testing.assert_close(model(rows).float(), expected, rtol=0, atol=tolerance)


def test_a_fold_that_fails_half_way_leaves_no_trace():
    model, state, _ = one_layer(torch.float32, rank=2, size=1.0)
    model.append(nn.Linear(32, 5))
    rows = torch.randn(3, 32)
    untouched, folder = model(rows), AdapterMerger(model)
    with pytest.raises(RuntimeError):  # The second layer has another shape.
        folder.fold([state | {"1.lora_A": state["0.lora_A"], "1.lora_B": state["0.lora_B"]}])
    folder.fold([])
    assert torch.equal(model(rows), untouched)
