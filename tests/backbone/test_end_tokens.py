"""Every way to score stops where stock `generate` does."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from olora_ray.backbone.demo_model import WORDS
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.stock import as_stock
from olora_ray.domain.evaluation import Evaluation
from olora_ray.testing import tiny

LIMIT = 6


def saying_words(network, seed):
    """Give it a head of its own, under which it says whole words, and varies them."""
    words = tiny.TOKENIZER(" ".join(WORDS), add_special_tokens=False).input_ids[1:]
    head = torch.zeros_like(network.lm_head.weight)
    head[words] = torch.randn(head[words].shape, generator=torch.Generator().manual_seed(seed))
    network.lm_head.weight = torch.nn.Parameter(head)
    return network


def stock_tokens(network, source):
    said = network.generate(torch.tensor(source[None]).long(), max_new_tokens=LIMIT)[0].tolist()
    return said[1 if network.config.is_encoder_decoder else len(source) :]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("forward", [lambda model: model, as_stock], ids=["ours", "stock"])
@pytest.mark.parametrize("build", [tiny.llama, tiny.model], ids=["llama", "t5"])
def test_an_answer_ends_at_any_end_token_and_leaves_it_out(build, forward, seed):
    network, rows = saying_words(build().network, seed), tiny.examples(6, seed)
    unended = [stock_tokens(network, source) for source in rows.sources]
    later = {token for one in unended for token in one[:-1]} - {one[0] for one in unended}
    ends = [tiny.TOKENIZER.eos_token_id, *sorted(later)[:2]]
    network.generation_config.eos_token_id = ends
    said = [stock_tokens(network, source) for source in rows.sources]
    assert any(1 < len(one) < LIMIT for one in said)
    texts = [tiny.TOKENIZER.decode([t for t in one if t not in ends], True).strip() for one in said]
    # Each label is taught with the tokenizer's end token, which this model does not give.
    labelled = tiny.tokenised(texts, texts)
    rows = replace(rows, targets=labelled.targets, answers=labelled.answers, options=())

    engine = tiny.engine(lambda: forward(wrap(deepcopy(network), tiny.TOKENIZER, "fp32", tiny.CPU)))
    whole, one_pass = (
        engine.score([], rows, Evaluation("", "test", "", scoring, LIMIT))
        for scoring in ("generate", "one_pass")
    )
    assert list(whole.prediction) == texts
    assert list(one_pass.correct) == list(map(bool, texts))  # An empty answer is never right.
