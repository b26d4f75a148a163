"""T5's decoder, one token at a time, built from the parts of `t5.py`."""

import math
from typing import Any

import torch
from torch import Tensor

from olora_ray.backbone import t5
from olora_ray.backbone.kernels import attend


class T5Decoding:
    """The `Decoding` of T5. Where K and V are plain, it makes no keys or values of the sources."""

    def __init__(self, network: Any, encoded: Tensor, mask: Tensor) -> None:
        self._network, self._encoded, self._mask = network, encoded, mask
        self._past: dict[Any, tuple[Tensor, Tensor]] = {}
        """The keys and values so far, by attention layer."""
        self._step = 0

    def logits(self, tokens: Tensor | None) -> Tensor:
        network, decoder = self._network, self._network.decoder
        if tokens is None:
            start = network.config.decoder_start_token_id
            tokens = torch.full((len(self._mask),), start, device=self._mask.device)
        self._step += 1
        position = t5.position_bias(decoder, self._step)[:, :, -1:].contiguous()
        padding = position.new_zeros(()).where(self._mask[:, None, None].bool(), -math.inf)
        states = decoder.embed_tokens(tokens)
        for block in decoder.block:
            states = self._self_attention(block.layer[0], states, position)
            states = self._cross_attention(block.layer[1], states, padding)
            states = block.layer[2](states)
        return t5.head(network, decoder.final_layer_norm(states))

    def keep(self, rows: Tensor) -> None:
        self._encoded, self._mask = self._encoded[rows], self._mask[rows]
        self._past = {layer: (k[rows], v[rows]) for layer, (k, v) in self._past.items()}

    def _self_attention(self, layer: Any, states: Tensor, bias: Tensor) -> Tensor:
        attention, normed = layer.SelfAttention, layer.layer_norm(states)[:, None]
        key, value = (t5.heads(attention, part(normed)) for part in (attention.k, attention.v))
        if past := self._past.get(layer):
            key, value = torch.cat([past[0], key], dim=2), torch.cat([past[1], value], dim=2)
        self._past[layer] = key, value
        return states + _attended(attention, normed, key, value, bias)

    def _cross_attention(self, layer: Any, states: Tensor, padding: Tensor) -> Tensor:
        attention, normed = layer.EncDecAttention, layer.layer_norm(states)[:, None]
        if t5.is_plain(attention.k) and t5.is_plain(attention.v):
            return states + _absorbed(attention, normed, self._encoded[:, None], padding)
        if layer not in self._past:
            key, value = (part(self._encoded) for part in (attention.k, attention.v))
            self._past[layer] = t5.heads(attention, key), t5.heads(attention, value)
        return states + _attended(attention, normed, *self._past[layer], padding)


def _absorbed(attention: Any, normed: Tensor, encoded: Tensor, bias: Tensor) -> Tensor:
    """Cross-attend with K applied to the query and V after the sum, not to every source token."""
    query = t5.heads(attention, attention.q(normed))[:, :, 0]
    query = torch.einsum("bhk,hkd->bhd", query, t5.by_head(attention, attention.k.weight))
    pooled = attend(query[:, None], encoded, encoded, bias, 0.0)[:, 0]
    mixed = torch.einsum("bhd,hkd->bhk", pooled, t5.by_head(attention, attention.v.weight))
    change: Tensor = attention.o(mixed.flatten(1))
    return change


def _attended(attention: Any, normed: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    mixed = attend(t5.heads(attention, attention.q(normed)), key, value, bias, 0.0)
    change: Tensor = attention.o(mixed.flatten(1))
    return change
