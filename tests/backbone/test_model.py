"""The engine's forward pass against the one in transformers, on the same layers."""

import platform

import numpy as np
import pytest
import torch
from peft import LoraConfig, LoraModel
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode
from transformers import BartConfig, BartForConditionalGeneration

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.layers import LinearWithHistory, projections
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import has_fast_bf16
from olora_ray.domain.examples import Examples
from olora_ray.testing import tiny

# Wide enough that rows form several groups, and that a short target counts as few queries.
SHAPE = {"d_model": 256, "d_kv": 12, "d_ff": 64, "num_layers": 2, "dropout_rate": 0.0}
LENGTHS = (150, 140, 60, 60, 9, 1, 90)


def batch_of(lengths=LENGTHS, longest_target=4):
    rng = np.random.default_rng(0)
    sources = tuple(rng.integers(3, 200, length) for length in lengths)
    targets = tuple(rng.integers(3, 200, max(longest_target - i, 1)) for i in range(len(lengths)))
    examples = Examples(tuple(range(len(lengths))), sources, targets, ("",) * len(lengths))
    return Batch.of(examples, np.arange(len(lengths)), tiny.CPU)


def adapt(model, targets=("q", "v"), **config):
    torch.manual_seed(0)
    config = LoraConfig(r=2, lora_alpha=4, target_modules=list(targets), **config)
    LoraModel(model.network, config, "new")
    with torch.no_grad():
        for name, weight in model.network.named_parameters():
            if "lora_B" in name:
                weight.normal_(std=0.02)
    model.network.eval()
    return model


def with_few_active_units(model):
    """As in a pretrained T5."""
    model.network.shared.weight[:, 0] = 8
    for block in model.network.encoder.block:
        block.layer[1].DenseReluDense.wi.weight[:, 0] = -0.2
    return model


def ours(model, batch):
    return model.forward(batch)


def stock(model, batch):
    with model.autocast():
        output = model.network(batch.sources, attention_mask=batch.mask, labels=batch.targets)
    return output.logits.float()


def outcome(forward, model, batch):
    """The logits, and the adapters' gradient."""
    logits = forward(model, batch)
    trained = [weight for weight in model.network.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(token_losses(logits, batch.targets).sum(), trained)
    return logits[batch.targets != IGNORED].detach(), torch.cat([g.flatten() for g in gradients])


def assert_same(first, second, tolerance=1e-4):
    for a, b in zip(first, second, strict=True):
        assert (a - b).norm() < tolerance * b.norm()


@pytest.mark.parametrize("longest_target", [4, 20])
@pytest.mark.parametrize(
    ("config", "targets"),
    [
        ({}, ("q", "v")),
        ({}, ("k", "o")),
        ({}, ("q", "k", "v", "o", "wi", "wo")),
        ({"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, ("v", "wi_0")),
        ({"feed_forward_proj": "gated-relu"}, ("v",)),
        ({"num_decoder_layers": 1}, ("v", "lm_head")),
    ],
)
@pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")
def test_logits_and_gradients_are_those_of_stock_t5(config, targets, longest_target):
    model = adapt(tiny.model(**SHAPE | config), targets)
    batch = batch_of(longest_target=longest_target)
    assert_same(outcome(ours, model, batch), outcome(stock, model, batch))


def test_any_mix_of_lengths_gives_stock_logits():
    model, rng = tiny.model(**SHAPE), np.random.default_rng(0)
    for _ in range(10):
        batch = batch_of(rng.integers(1, 120, rng.integers(1, 8)))
        assert_close(ours(model, batch), stock(model, batch), atol=1e-4, rtol=1e-4)


def test_inactive_units_are_skipped_without_changing_the_result():
    def run(model):
        with FlopCounterMode(display=False) as counter:
            result = outcome(ours, model, batch_of())
        return result, counter.get_total_flops()

    sparse = adapt(with_few_active_units(tiny.model(**SHAPE)))
    result, operations = run(sparse)
    assert_same(result, outcome(stock, sparse, batch_of()))
    assert operations < 0.7 * run(adapt(tiny.model(**SHAPE)))[1]


@pytest.mark.parametrize(
    "earlier_rank", [0, 2, 200], ids=["first", "thin history", "dense history"]
)
def test_bf16_stays_within_rounding_of_stock_t5(earlier_rank):
    model = tiny.model("bf16", **SHAPE)
    for name, layer in projections(model.network, ["q", "v"] if earlier_rank else ["-"]).items():
        a = torch.randn(earlier_rank, layer.in_features) * layer.weight.std()
        b = torch.randn(layer.out_features, earlier_rank) * earlier_rank**-0.5
        model.network.set_submodule(name, LinearWithHistory(layer, a, b))
    model = adapt(model)
    batch = batch_of((40, 4))
    assert_same(outcome(ours, model, batch), outcome(stock, model, batch), tolerance=0.1)


def test_dropout_scatters_the_logits_as_much_as_in_stock_t5():
    def scatter(forward):
        model = adapt(with_few_active_units(tiny.model(**SHAPE)), lora_dropout=0.3)
        model.set_dropout(0.3)
        with torch.no_grad():
            still = forward(model, batch)
            model.network.train()
            return float((forward(model, batch) - still).std())

    batch = batch_of((6,) * 1000, longest_target=1)
    assert scatter(ours) == pytest.approx(scatter(stock), rel=0.02)


def test_every_dropout_of_stock_t5_is_applied():
    model = adapt(with_few_active_units(tiny.model(**SHAPE)))
    batch = batch_of((20, 7))
    still = ours(model, batch)
    model.network.train()
    assert_close(ours(model, batch), still)
    for name, layer in model.network.named_modules():
        for field in ("p", "dropout"):
            if isinstance(getattr(layer, field, None), float):
                setattr(layer, field, 0.5)
                assert (ours(model, batch) - still).abs().max() > 1e-3, name
                setattr(layer, field, 0.0)


def test_checkpointing_saves_fewer_tensors_and_replays_the_dropout_masks():
    model = adapt(with_few_active_units(tiny.model(**SHAPE)), lora_dropout=0.2)
    model.set_dropout(0.2)
    model.network.train()

    def run(enabled):
        model.set_checkpointing(enabled)
        torch.manual_seed(0)
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
            return outcome(ours, model, batch_of()), len(saved)

    (checkpointed, few), (plain, many) = run(True), run(False)
    assert_same(checkpointed, plain, tolerance=1e-6)
    assert few < many / 4


def test_checkpointing_stage_after_stage_piles_up_no_hooks():
    model = tiny.model()
    for enabled in (True, True, False, True):
        model.set_checkpointing(enabled)
    assert not any(layer._forward_hooks for layer in model.network.modules())


def test_another_encoder_decoder_runs_on_its_own_forward_pass():
    config = BartConfig(
        vocab_size=200, d_model=16, encoder_layers=1, decoder_layers=1,
        encoder_ffn_dim=16, decoder_ffn_dim=16,
    )  # fmt: skip
    model = wrap(BartForConditionalGeneration(config), tiny.TOKENIZER, "fp32", tiny.CPU)
    adapt(model, ("q_proj", "v_proj"))
    assert_same(outcome(ours, model, batch_of()), outcome(stock, model, batch_of()))


@pytest.mark.skipif(not hasattr(torch.cpu, "get_capabilities"), reason="this torch cannot tell")
@pytest.mark.parametrize(("feature", "is_fast"), [("avx512_bf16", False), ("amx_bf16", True)])
def test_of_cpus_only_those_with_matrix_units_get_bf16(monkeypatch, feature, is_fast):
    assert feature in torch.cpu.get_capabilities() or platform.machine() != "x86_64"
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {feature: True})
    assert has_fast_bf16(tiny.CPU) == is_fast
