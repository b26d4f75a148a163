"""Tiny models that have learned to follow instructions, since soft prompts need such a model.

Each of two instructions sorts the same two kinds of text into True and False, the opposite way
round. A row with no instruction is a new task, on which they can only be right by luck.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Model
from olora_ray.data.benchmarks.demo_tasks import WORDS
from olora_ray.domain.examples import Examples
from olora_ray.testing import tiny

OPTIONS = ("True", "False")
_KINDS, _INSTRUCTIONS = (WORDS[:4], WORDS[4:8]), WORDS[8:10]


def task(way: int | list[int], count: int, seed: int = 0, instructed: bool = False) -> Examples:
    """Return rows of the sorting task.

    Args:
        way: 0 or 1, for which kind of text is True. The rows take turns through a list.
        instructed: start each row with the instruction for its way, among random tokens.
    """
    rng = np.random.default_rng(seed)
    kinds, ways = rng.integers(2, size=count), np.resize(way, count)
    texts = [" ".join(rng.choice(_KINDS[kind], rng.integers(2, 6))) for kind in kinds]
    rows = tiny.tokenised(texts, [OPTIONS[answer] for answer in kinds ^ ways], OPTIONS)
    if not instructed:
        return rows
    sources = []
    for source, own in zip(rows.sources, ways, strict=True):
        filler = rng.integers(3, 259, rng.integers(0, 8))
        word = tiny.TOKENIZER(_INSTRUCTIONS[own]).input_ids[0]
        sources.append(np.r_[rng.permutation([*filler, word]), source])
    return replace(rows, sources=tuple(sources))


def fit(model: Model, rows_of: Callable[[int], Examples], steps: int, rate: float = 0.005) -> Model:
    """Train all weights of `model` in a plain loop, on `rows_of(step)`."""
    optimizer = torch.optim.Adam(model.network.requires_grad_().parameters(), rate)
    for step in range(steps):
        rows = rows_of(step)
        batch = Batch.of(rows, np.arange(len(rows)), tiny.CPU)
        token_losses(model.forward(batch), batch.targets).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    model.network.requires_grad_(False)
    return model


@cache
def _pretrained(kind: str) -> Model:
    model = tiny.llama() if kind == "llama" else tiny.model(d_model=32, d_kv=8, num_heads=4)
    return fit(model, lambda step: task([0, 1], 32, step, instructed=True), 200)


def load(kind: str) -> Model:
    """Return a copy of the pretrained "t5" or "llama". The first call trains it."""
    return deepcopy(_pretrained(kind))
