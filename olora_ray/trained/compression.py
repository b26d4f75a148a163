"""Compress a sum of LoRAs to a lower rank, so that the tasks' predictions move the least.

For each projection this minimises ‖G^½ · (B·A − B′·A′) · C^½‖, which is the `kfac` term of the
change, with C and G from the tasks' statistics. Without statistics both are the identity, and it is
the plain SVD. All of it is done on rank × rank matrices.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from olora_ray.methods.base import State
from olora_ray.methods.parts.moments import Side, from_state

Pair = tuple[Tensor, Tensor]
"""A projection's A, (rank, in), and its B, (out, rank), with the scale multiplied in."""

_NEGLIGIBLE = 1e-7
"""The share of the largest singular value below which a direction is rounding noise."""
_CPU = torch.device("cpu")


def compressed(name: str, pair: Pair, rank: int, statistics: Sequence[State]) -> Pair:
    """Return the best factors of at most this rank for the projection `name`."""
    a, b = pair
    if len(a) <= rank:
        return pair
    of_a = _root(_weighted(name, "inputs", a, statistics))
    of_b = _root(_weighted(name, "gradients", b.T, statistics))
    left, values, right = torch.linalg.svd(of_b @ of_a)
    count = min(rank, int((values > _NEGLIGIBLE * values[0]).sum()))
    if not count:
        return a[:1], torch.zeros_like(b[:, :1])
    new_a = left[:, :count].T @ of_b @ a.double()
    new_b = b.double() @ of_a @ right[:count].T / values[:count]
    # O-LoRA's penalty reads A alone, so its rows get the length that they had.
    stretch = a.norm(dim=1).mean() / new_a.norm(dim=1)
    return (new_a * stretch[:, None]).float(), (new_b / stretch).float().contiguous()


def _weighted(name: str, side: Side, rows: Tensor, statistics: Sequence[State]) -> Tensor:
    """Return rows · M · rowsᵀ, where M is the sum of the tasks' moments, or else the identity."""
    moments = [from_state(s, name, side, _CPU) for s in statistics if f"{name}.{side}" in s]
    total = sum((moment.of(rows) for moment in moments), torch.zeros(len(rows), len(rows)))
    return (total if total.any() else rows @ rows.T).double()


def _root(matrix: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrix)
    root: Tensor = vectors * values.clamp(min=0).sqrt() @ vectors.T
    return root
