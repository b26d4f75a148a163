"""T5's forward pass, arranged for long sources and short targets.

It runs on the layers of a stock `T5ForConditionalGeneration` and computes the same function. A
layer's weight is read directly only where `is_plain` allows; otherwise the layer is called. Under
ZeRO-3 all workers must call the layers in the same sequence, so it does not depend on the rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor, nn
from torch.nn.functional import linear, pad
from torch.utils.checkpoint import checkpoint

from olora_ray.backbone.kernels import attend, dropout, relu_feed_forward
from olora_ray.backbone.layers import LinearWithHistory
from olora_ray.backbone.products import Linear

# Attending to one more group of rows costs a CPU about as much as this many tokens × width².
_GROUP_OVERHEAD = 2**21
_CACHED_SCORES = 2**20  # attention scores of a group that a CPU's cache holds
_CACHED_TOKENS = 4096
_ALIGNMENT = 8
_LINEAR = nn.Linear, Linear


def encode(encoder: Any, embedded: Tensor, mask: Tensor, lengths: Sequence[int]) -> Tensor:
    """Run the encoder on embedded sources. Both are (rows, source length, width).

    The rows lie end to end, so that no projection works on the padding of the whole batch. Only
    attention needs padded rows, and gets them in groups of about one length.
    """
    longest = mask.shape[1]
    rows_at_once = max(_CACHED_TOKENS // longest, 1)
    if mask.device.type == "cpu" and not torch.is_grad_enabled() and len(lengths) > rows_at_once:
        parts = (slice(start, start + rows_at_once) for start in range(0, len(mask), rows_at_once))
        return torch.cat([encode(encoder, embedded[n], mask[n], lengths[n]) for n in parts])
    shapes = _shapes(encoder, mask, lengths)
    position = position_bias(encoder, longest)
    tokens, biases, start = [], [], 0
    for count, length in shapes:
        rows = slice(start, start := start + count)
        tokens.append(embedded[rows, :length].flatten(end_dim=1))
        bias = position[..., :length, :length]
        if min(lengths[rows]) < length:
            bias = bias.where(mask[rows, None, None, :length], -math.inf)
        if mask.device.type != "cpu":  # Else attention pads a copy of it in every layer.
            bias = pad(bias, (0, -length % _ALIGNMENT))[..., :length]
        biases.append(bias)

    def block(layers: Any, states: Tensor) -> Tensor:
        states = _self_attention(layers[0], states, shapes, biases)
        return _feed_forward(layers[1], states)

    states = _run_stack(encoder, torch.cat(tokens), block)
    groups = _rectangles(states, shapes)
    return torch.cat([pad(group, (0, 0, 0, longest - group.shape[1])) for group in groups])


def packed_mask(encoder: Any, mask: Tensor, lengths: Sequence[int]) -> Tensor:
    """Tell which of the tokens that `encode` gives to each projection are real: (tokens,)."""
    counts, widths = zip(*_shapes(encoder, mask, lengths), strict=True)
    groups = zip(mask.split(list(counts)), widths, strict=True)
    return torch.cat([rows[:, :width].flatten() for rows, width in groups])


def logits(network: Any, encoded: Tensor, mask: Tensor, inputs: Tensor) -> Tensor:
    """Run the decoder on its `inputs`, and return (rows, target length, vocabulary)."""
    rows, length = inputs.shape
    past = torch.ones(length, length, dtype=torch.bool, device=inputs.device).tril()
    causal = position_bias(network.decoder, length).where(past, -math.inf)
    padding = causal.new_zeros(()).where(mask[:, None, None].bool(), -math.inf)

    def block(layers: Any, states: Tensor) -> Tensor:
        states = _self_attention(layers[0], states, [(rows, length)], [causal])
        states = _cross_attention(layers[1], states, encoded, padding)
        return _feed_forward(layers[2], states)

    encoded = _cast_once(encoded)
    states = _run_stack(network.decoder, network.decoder.embed_tokens(inputs.flatten()), block)
    return torch.unflatten(head(network, states), 0, inputs.shape)


def head(network: Any, states: Tensor) -> Tensor:
    """Turn the decoder's last hidden states into logits."""
    if network.config.scale_decoder_outputs:
        states = states * network.model_dim**-0.5
    scores: Tensor = network.lm_head(states)
    return scores


def _run_stack(stack: Any, embedded: Tensor, block: Callable[[Any, Tensor], Tensor]) -> Tensor:
    if stack.gradient_checkpointing and stack.training and torch.is_grad_enabled():
        block = partial(checkpoint, block, use_reentrant=False)
    states: Tensor = stack.dropout(embedded)
    for layers in stack.block:
        states = block(layers.layer, states)
    result: Tensor = stack.dropout(stack.final_layer_norm(states))
    return result


def position_bias(stack: Any, length: int) -> Tensor:
    """Return T5's relative position bias as (1, heads, length, length), in attention's dtype."""
    bias: Tensor = stack.block[0].layer[0].SelfAttention.compute_bias(length, length)
    return _cast_once(bias).contiguous()


def _cast_once(values: Tensor) -> Tensor:
    """Cast to autocast's type, which each product that reads the values would do again."""
    device = values.device.type
    return (
        values.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else values
    )


def _shapes(encoder: Any, mask: Tensor, lengths: Sequence[int]) -> list[tuple[int, int]]:
    """Return the (rows, longest) of each group. A GPU takes all rows as one."""
    if mask.device.type == "cpu":
        return _groups(lengths, encoder.config)
    return [(len(lengths), mask.shape[1])]


def _groups(lengths: Sequence[int], config: Any) -> list[tuple[int, int]]:
    """Split the rows into groups of (rows, longest), wherever that costs less than padding."""
    slack = _GROUP_OVERHEAD // config.d_model**2
    shapes = [(1, lengths[0])]
    for length in lengths[1:]:
        count, longest = shapes[-1]
        joint = max(longest, length)
        padding = (count + 1) * joint - count * longest - length
        if padding <= slack and (count + 1) * config.num_heads * joint**2 <= _CACHED_SCORES:
            shapes[-1] = count + 1, joint
        else:
            shapes.append((1, length))
    return shapes


def _rectangles(states: Tensor, shapes: Sequence[tuple[int, int]]) -> list[Tensor]:
    """Cut tokens that lie end to end into one (rows, length, width) for each group."""
    parts = states.split([count * length for count, length in shapes])
    return [part.unflatten(0, shape) for part, shape in zip(parts, shapes, strict=True)]


def _self_attention(
    layer: Any, states: Tensor, shapes: Sequence[tuple[int, int]], biases: Sequence[Tensor]
) -> Tensor:
    attention, normed = layer.SelfAttention, _cast_once(layer.layer_norm(states))
    queries, keys, values = (
        [heads(attention, group) for group in _rectangles(projection(normed), shapes)]
        for projection in (attention.q, attention.k, attention.v)
    )
    mixed = [
        _joined(attend(query, key, value, bias, _dropout_rate(attention)))
        for query, key, value, bias in zip(queries, keys, values, biases, strict=True)
    ]
    change: Tensor = layer.dropout(attention.o(torch.cat(mixed) if len(mixed) > 1 else mixed[0]))
    return states + change


def _cross_attention(layer: Any, states: Tensor, encoded: Tensor, padding: Tensor) -> Tensor:
    """Attend to the sources, if possible without making keys and values of them.

    With few queries, (query · K) · encodedᵀ is far cheaper than query · (encoded · Kᵀ)ᵀ. The same
    goes for V. This is called absorbing K and V.
    """
    attention = layer.EncDecAttention
    query = attention.q(_cast_once(layer.layer_norm(states))).unflatten(0, (len(encoded), -1))
    query = heads(attention, query)
    if _can_absorb(attention, query.shape[2]):
        scores = padding
        for inputs, weight in _terms(attention.k, encoded):
            absorbed = torch.einsum("bhtk,hkd->bhtd", query, by_head(attention, weight))
            scores = scores + torch.einsum("bhtd,bsd->bhts", absorbed, inputs)
        weights = dropout(scores.softmax(dim=-1), _dropout_rate(attention))
        mixed = _weighted_values(attention, weights, encoded)
    else:
        key, value = (heads(attention, part(encoded)) for part in (attention.k, attention.v))
        mixed = attend(query, key, value, padding, _dropout_rate(attention))
    change: Tensor = layer.dropout(attention.o(_joined(mixed)))
    return states + change


def _can_absorb(attention: Any, queries: int) -> bool:
    are_few = queries < attention.key_value_proj_dim / 2
    return bool(are_few and _has_terms(attention.k))


def _weighted_values(attention: Any, weights: Tensor, encoded: Tensor) -> Tensor:
    """Return weights · V(encoded). V is called if it must be, as when statistics have hooked it."""
    if not _has_terms(attention.v):
        return weights @ heads(attention, attention.v(encoded))
    parts = []
    for inputs, weight in _terms(attention.v, encoded):
        pooled = torch.einsum("bhts,bsd->bhtd", weights, inputs)
        parts.append(torch.einsum("bhtd,hkd->bhtk", pooled, by_head(attention, weight)))
    return reduce(torch.add, parts)


def _feed_forward(layer: Any, states: Tensor) -> Tensor:
    dense = layer.DenseReluDense
    relu = isinstance(dense.act, nn.ReLU) and hasattr(dense, "wi")  # The gated kind has two.
    if relu and states.device.type == "cpu" and is_plain(dense.wi) and is_plain(dense.wo):
        rate = dense.dropout.p if dense.training else 0.0
        normed = _cast_once(layer.layer_norm(states))
        change = relu_feed_forward(normed, dense.wi.weight, dense.wo.weight, rate)
        result: Tensor = states + layer.dropout(change)
    else:
        result = layer(states)
    return result


def is_plain(layer: Any, kinds: tuple[type, ...] = _LINEAR) -> bool:
    """Tell whether a layer only multiplies by a frozen weight that ZeRO-3 has not sharded.

    ZeRO-3 is ruled out first: there, merely reading `weight` gathers it from all workers. In bf16,
    a GPU calls its layers, since no short cut has been measured there.
    """
    return (
        type(layer) in kinds
        and not hasattr(layer, "ds_id")
        and not layer._forward_hooks
        and layer.bias is None
        and (layer.weight.dtype == torch.float32 or layer.weight.device.type == "cpu")
        and not layer.weight.requires_grad
    )


def _has_terms(layer: Any) -> bool:
    """Tell whether `_terms` can stand in for a layer: a plain one, with or without LoRAs."""
    if type(layer) is not lora.Linear:
        return is_plain(layer, (*_LINEAR, LinearWithHistory))
    special = layer.lora_variant or layer.merged or layer.disable_adapters
    return _has_terms(layer.base_layer) and not special and not any(layer.lora_bias.values())


def _terms(layer: Any, states: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return pairs of inputs and a weight, such that layer(states) = Σ inputs · weightᵀ."""
    if type(layer) in _LINEAR:
        return [(states, layer.weight)]
    if type(layer) is LinearWithHistory:
        *first, last = layer.history
        return [(states, layer.weight), (reduce(linear, first, states), last)]
    return _terms(layer.base_layer, states) + [
        (
            layer.lora_A[name](layer.lora_dropout[name](states)),
            layer.lora_B[name].weight * layer.scaling[name],
        )
        for name in layer.active_adapters
        if name in layer.lora_A
    ]


def _dropout_rate(attention: Any) -> float:
    return float(attention.dropout) if attention.training else 0.0


def by_head(attention: Any, weight: Tensor) -> Tensor:
    """Reshape a weight from (heads × width, in) to (heads, width, in)."""
    return torch.unflatten(weight, 0, (attention.n_heads, -1))


def heads(attention: Any, states: Tensor) -> Tensor:
    """Reshape (rows, length, heads × width) to (rows, heads, length, width)."""
    return torch.unflatten(states, 2, (attention.n_heads, -1)).transpose(1, 2)


def _joined(states: Tensor) -> Tensor:
    """Reshape (rows, heads, length, width) to (rows × length, heads × width)."""
    return states.transpose(1, 2).flatten(2).flatten(0, 1)
