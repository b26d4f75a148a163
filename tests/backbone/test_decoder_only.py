"""Our batches against stock transformers on one unpadded row at a time."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.losses import token_losses
from olora_ray.domain.evaluation import Evaluation
from olora_ray.engine import drift
from olora_ray.testing import pretrained, tiny

ROWS = tiny.examples(8)
BATCH = Batch.of(ROWS, np.arange(len(ROWS)), tiny.CPU)
TARGETS = {"target_modules": ("q_proj", "v_proj")}


def test_the_loss_is_the_stock_one_on_the_answer_alone():
    model = tiny.llama()
    losses = tiny.engine(lambda: model).score([], ROWS, Evaluation("", "test", "")).loss
    for source, target, loss in zip(ROWS.sources, ROWS.targets, losses, strict=True):
        tokens, labels = np.r_[source, target], np.r_[np.full(len(source), IGNORED), target]
        output = model.network(torch.tensor(tokens)[None], labels=torch.tensor(labels)[None].long())
        assert loss == pytest.approx(output.loss.item(), rel=1e-5)


def test_a_padded_batch_generates_what_each_row_does_alone():
    model = tiny.llama()
    said = model.generate(model.encode(BATCH), 6)
    for source, tokens in zip(ROWS.sources, said, strict=True):
        alone = model.network.generate(torch.tensor(source)[None].long(), max_new_tokens=6)
        assert tokens == alone[0, len(source) :].tolist()


def test_adapters_follow_the_grouped_query_shapes():
    stages = [tiny.stage(position, lambda1=1.0, **TARGETS) for position in (1, 2)]
    learned = tiny.stream(tiny.engine(tiny.llama), stages)[1].learned
    layer = "model.layers.0.self_attn"
    assert learned.state[f"{layer}.q_proj.lora_B"].shape == (32, 2)
    assert learned.state[f"{layer}.v_proj.lora_B"].shape == (16, 2)
    assert 0 < learned.overlap < 1


def test_one_pass_agrees_with_generation_after_training():
    engine = tiny.engine(lambda: pretrained.load("llama"))
    rows = pretrained.task(0, 60, instructed=True)
    # In lower case they are spelt in bytes, so the model's own spelling has to be followed.
    lower = tiny.tokenised(rows.answers, [answer.lower() for answer in rows.answers[::-1]])
    rows = replace(rows, targets=lower.targets, answers=lower.answers)
    fast, plain = (
        engine.score([], rows, Evaluation("", "test", "", how)) for how in ("one_pass", "generate")
    )
    assert fast.correct.tolist() == plain.correct.tolist()
    assert 20 < fast.accuracy < 80


def test_bf16_stays_within_rounding_and_keeps_a_tied_embedding_in_fp32():
    exact, rounded = (tiny.llama(p, tie_word_embeddings=True) for p in ("fp32", "bf16"))
    assert rounded.network.get_input_embeddings().weight.dtype == torch.float32
    assert_close(rounded.forward(BATCH), exact.forward(BATCH), rtol=0, atol=0.15)


def test_drift_has_one_stack_and_ignores_padding(monkeypatch):
    engine = tiny.engine(tiny.llama)
    history = tiny.states(tiny.stream(engine, [tiny.stage(**TARGETS)]))
    together = drift.measure(engine, [], history, ROWS)
    monkeypatch.setattr(drift, "_TOKENS", 1)
    alone = drift.measure(engine, [], history, ROWS)
    assert [row[:2] for row in together] == [("decoder", 1), ("decoder", 2)]
    assert [row[2] for row in together] == pytest.approx([row[2] for row in alone], rel=1e-4)


@pytest.mark.parametrize("load", [tiny.model, tiny.llama])
def test_the_likeliest_option_is_that_of_the_highest_total_probability(load):
    options = ("True", "False", "very positive", "very negative", "x")
    tokens = tiny.tokenised(options, options).targets
    rows = tiny.tokenised(pretrained.WORDS[:15], options * 3, options)
    model, totals = load(), np.zeros((15, 5))
    for row, column in np.ndindex(totals.shape):
        one = replace(rows, targets=(tokens[column][:-1],) * 15)
        batch = Batch.of(one, np.array([row]), tiny.CPU)
        totals[row, column] = -token_losses(model.forward(batch), batch.targets).sum()
    how = Evaluation("", "watched", "", "likeliest")
    answers = tiny.engine(load).score([], replace(rows, option_tokens=tokens), how)
    right = np.arange(15) % 5
    assert answers.correct.tolist() == (totals.argmax(axis=1) == right).tolist()
    lengths = np.array([len(own) - 1 for own in tokens])
    np.testing.assert_allclose(answers.loss, -totals[range(15), right] / lengths[right], rtol=1e-4)
