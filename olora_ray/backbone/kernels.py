"""Faster or leaner CPU versions of some of torch's operations."""

import ctypes
import platform
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from torch.utils.weak import WeakTensorKeyDictionary

from olora_ray.backbone.products import linear

_LEVELS = 2**16
_DENSE_IS_FASTER = 0.2
"""The share of active units above which a dense product is the faster one."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_SIGNED_AS = {torch.bfloat16: torch.int16}
_transposes = WeakTensorKeyDictionary()


def keep_freed_memory() -> None:
    """Make glibc keep the memory of freed tensors, so that the next need not fault it in again.

    This lasts for the rest of the process, since glibc cannot report its previous thresholds.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def dropout(values: Tensor, rate: float) -> Tensor:
    """Apply dropout. On a CPU, `rate` is rounded to a multiple of 2⁻¹⁶."""
    if values.device.type != "cpu" or rate in (0, 1):
        return nn.functional.dropout(values, rate)
    keep, scale = _keep_mask(values.shape, rate)
    return (values * keep).mul_(scale)


class Dropout(nn.Dropout):
    """A dropout layer that uses the faster `dropout` above."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else input


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float) -> Tensor:
    """Return dropout(softmax(query · keyᵀ + bias)) · value, as (rows, heads, length, width)."""
    if query.device.type == "cpu" and not rate and query.dtype == torch.bfloat16:
        # In bf16, torch's fused CPU kernel takes twice as long as these plain products.
        return (query @ key.mT).add_(bias).softmax(dim=-1) @ value
    if query.device.type != "cpu" or rate in (0, 1):
        return scaled_dot_product_attention(query, key, value, bias, rate, scale=1.0)
    # Torch has no fused CPU kernel with dropout. Like its fallback, this works in fp32.
    with torch.autocast("cpu", enabled=False):
        mixed = _DroppedAttention.apply(query.float(), key.float(), value.float(), bias, rate)
        result: Tensor = mixed.to(value.dtype)
    return result


class _DroppedAttention(torch.autograd.Function):
    """Attention with dropout that saves 5 bytes a score for backward, where autograd saves 9.

    Those scores are most of the memory of a training step.
    """

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, bias: Tensor, rate: float
    ) -> Tensor:
        weights = (query @ key.mT).add_(bias).softmax(dim=-1)
        keep, ctx.scale = _keep_mask(weights.shape, rate)
        mixed = (keep.float().mul_(weights) @ value).mul_(ctx.scale)
        ctx.save_for_backward(query, key, value, weights, keep)
        return mixed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights, keep = ctx.saved_tensors
        gradient, kept = gradient * ctx.scale, keep.float().mul_(weights)
        of_value = kept.mT @ gradient
        of_scores = kept.mul_(gradient @ value.mT)
        of_scores.addcmul_(weights, of_scores.sum(dim=-1, keepdim=True), value=-1)
        of_bias = of_scores if ctx.needs_input_grad[3] else None  # Autograd sums it to shape.
        return of_scores @ key, of_scores.mT @ query, of_value, of_bias, None


def frozen_rms_norm(states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """Return the RMS norm with a frozen weight. On a CPU, torch composes it of many more passes."""
    result: Tensor = _FrozenRmsNorm.apply(states, weight, epsilon)
    return result


class _FrozenRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(states, dim=-1, keepdim=True)
        scale = (length.square() / len(weight) + epsilon).rsqrt()
        ctx.save_for_backward(states, weight, scale)
        result: Tensor = (states * scale).mul_(weight)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, scale = ctx.saved_tensors
        gradient = gradient * weight
        along = (gradient * states).mean(dim=-1, keepdim=True) * scale.square()
        return gradient.addcmul_(states, along, value=-1).mul_(scale), None, None


def relu_feed_forward(states: Tensor, up: Tensor, down: Tensor, rate: float) -> Tensor:
    """Return dropout(relu(states · upᵀ)) · downᵀ for frozen weights, skipping inactive units.

    A pretrained T5 switches on a few units in a hundred. So the second product, and both
    products of the backward pass, are sums over a few rows of a weight.

    Args:
        states: (tokens, width).
        up: (units, width).
        down: (width, units).
    """
    hidden = linear(states, up)
    # NumPy has no bf16. Read as an integer, such a number keeps its sign.
    on = hidden.detach().view(_SIGNED_AS.get(hidden.dtype, hidden.dtype)).numpy() > 0
    if np.count_nonzero(on) > _DENSE_IS_FASTER * on.size:
        return linear(dropout(hidden.relu_(), rate), down)
    places = np.flatnonzero(on)
    row_starts = np.arange(0, on.size, len(up))
    offsets = torch.from_numpy(np.searchsorted(places, row_starts))
    flat = torch.from_numpy(places)
    units = flat % len(up)
    active = _ActiveUnits.apply(states, hidden.detach().take(flat), up, units, offsets)
    return _sum_of_rows(_transposed(down), units, offsets, dropout(active, rate))


class _ActiveUnits(torch.autograd.Function):
    """Chosen entries of states · upᵀ, with a backward pass that forms no dense gradient."""

    @staticmethod
    def forward(
        ctx: Any, states: Tensor, entries: Tensor, up: Tensor, units: Tensor, offsets: Tensor
    ) -> Tensor:
        ctx.save_for_backward(up, units, offsets)
        return entries

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        up, units, offsets = ctx.saved_tensors
        return _sum_of_rows(up, units, offsets, gradient), None, None, None, None


def _sum_of_rows(table: Tensor, rows: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(rows, table, offsets, mode="sum", per_sample_weights=weights)


def _transposed(weight: Tensor) -> Tensor:
    """Return a contiguous weightᵀ, cached for as long as the weight lives unchanged."""
    version, transposed = _transposes.get(weight, (None, weight))
    if version != weight._version:
        transposed = weight.detach().T.contiguous()
        _transposes[weight] = weight._version, transposed
    result: Tensor = transposed
    return result


def _keep_mask(shape: torch.Size, rate: float) -> tuple[Tensor, float]:
    """Draw a dropout mask from 16 random bits an entry, with the scale that makes its mean 1.

    Torch's own dropout is slow because it draws a double for every entry, on one thread. The seed
    still comes from torch, so that `manual_seed` and gradient checkpointing replay the mask.
    """
    count = shape.numel()
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    levels = generator.random_raw(-(-count // 4)).view(np.uint16)[:count]
    keep = (levels >= dropped).view(np.uint8)  # Torch multiplies by bytes faster than by bools.
    return torch.from_numpy(keep).view(shape), _LEVELS / (_LEVELS - dropped)
