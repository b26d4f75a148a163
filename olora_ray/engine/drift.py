"""Measure how far a stage moved the hidden states on an earlier task's rows, layer by layer."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.model import Layer
from olora_ray.domain.examples import Examples
from olora_ray.engine.batching import TokenBudget, lengths_of, micro_batches
from olora_ray.engine.engine import Engine
from olora_ray.methods.base import State

MOST_ROWS = 128
# Micro-batches are small, since every layer's states are held twice: 0.2 MB a token on T5-large.
_TOKENS = 2048


@torch.no_grad()
def measure(
    engine: Engine, before: Sequence[State], after: Sequence[State], examples: Examples
) -> list[tuple[str, int, float]]:
    """Return (stack, layer, drift) for each layer.

    Drift is the mean over tokens of ‖h − h_before‖ / ‖h_before‖. It uses up to `MOST_ROWS` evenly
    spaced rows, with the right answer as the decoder's input. Layers count from 1, and a stack's
    last layer includes its final norm. One worker can call this alone.
    """
    lengths = lengths_of(examples)
    sample = np.linspace(0, len(examples) - 1, min(len(examples), MOST_ROWS)).round().astype(int)
    sample = sample[np.argsort(-lengths[sample], kind="stable")]
    ratios: dict[Layer, list[Tensor]] = defaultdict(list)
    for rows in micro_batches(sample, lengths, TokenBudget(_TOKENS, overhead=_TOKENS)):
        old, new = (
            model.hidden_states(Batch.of(examples, rows, model.device))
            for model in map(engine.after, (before, after))
        )
        for layer, states in old.items():
            sizes = states.norm(dim=-1).clamp(min=torch.finfo().tiny)
            ratios[layer].append((new[layer] - states).norm(dim=-1) / sizes)
    return [(*layer, float(torch.cat(parts).mean())) for layer, parts in ratios.items()]
