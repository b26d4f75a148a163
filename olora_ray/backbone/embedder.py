"""Sentence embeddings, from an encoder that is no part of the model in training."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from olora_ray.backbone.layers import position_limit

_LONGEST = 512  # tokens


class Embedder:
    """An embedder turns texts into unit vectors, and caches them."""

    def __init__(self, network: Any, tokenizer: Any, device: torch.device) -> None:
        encoder = network.get_encoder() if network.config.is_encoder_decoder else network
        self._encoder, self._tokenizer = encoder.to(device).eval(), tokenizer
        positions = position_limit(network, "encoder") or _LONGEST
        self._longest = min(tokenizer.model_max_length, positions, _LONGEST)
        self._known = lru_cache(maxsize=2**17)(self._embed)

    def __call__(self, texts: Sequence[str]) -> Tensor:
        """Return (texts, width) on the CPU: each text's mean last hidden state, normalised."""
        return torch.stack([self._known(text) for text in texts])

    @torch.no_grad()
    def _embed(self, text: str) -> Tensor:
        """Embed one text alone, since in a batch its last bits would depend on the others."""
        tokens = self._tokenizer(text or ".", truncation=True, max_length=self._longest).input_ids
        states = self._encoder(input_ids=torch.tensor([tokens], device=self._encoder.device))
        return normalize(states.last_hidden_state[0].float().mean(dim=0), dim=0).cpu()
