"""LoRA factors, stacked over projections so that one product serves all of them.

Names follow PEFT: `A` is (rank, in), `B` is (out, rank), and ΔW = scale · B·A.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from olora_ray.methods.base import State
from olora_ray.methods.parts.moments import Moment, OldTasks, Side
from olora_ray.settings.declarations import Factor


@dataclass(frozen=True)
class Factors:
    """The LoRA factors of several projections of one shape, stacked."""

    a: Tensor
    """(projections, rank, in)"""
    b: Tensor
    """(projections, out, rank)"""
    scale: Tensor
    """(rank,): alpha / rank of the adapter that each direction belongs to."""

    def directions(self, factor: Factor) -> Tensor:
        """Return one factor with its directions as rows: (projections, rank, width)."""
        return self.a if factor == "A" else self.b.mT

    def update(self) -> Tensor:
        """Return ΔW: (projections, out, in)."""
        return (self.b * self.scale) @ self.a

    def squared_norm(self) -> Tensor:
        """Return Σ‖ΔW‖², from the two Gram matrices, without forming ΔW."""
        b = self.b * self.scale
        return ((b.mT @ b) * (self.a @ self.a.mT)).sum()

    def size(self) -> Tensor:
        """Return Σ ‖A‖_F + ‖B‖_F. Unlike a square root, `vector_norm` has gradient 0 at B = 0."""
        a, b = (torch.linalg.vector_norm(factor, dim=(1, 2)) for factor in (self.a, self.b))
        total: Tensor = (a + b).sum()
        return total


@dataclass(frozen=True)
class Earlier(Factors):
    """The earlier tasks' factors, joined along the rank, with those tasks' statistics."""

    names: Sequence[str] = ()
    """The names of the projections."""
    tasks: OldTasks | None = None

    @cached_property
    def inputs(self) -> Moment:
        """C of each projection: the second moment of its inputs, summed over the old tasks."""
        return self._stacked("inputs", self.a.shape[-1])

    @cached_property
    def gradients(self) -> Moment:
        """G of each projection: its output gradients' second moment, averaged over old tasks."""
        return self._stacked("gradients", self.b.shape[-2])

    def _stacked(self, side: Side, width: int) -> Moment:
        if self.tasks is None:
            raise RuntimeError(f"a constraint that reads old.{side} must declare statistics=True")
        return Moment.stack([self.tasks.moment(name, side, width) for name in self.names])


def adapted(state: State) -> list[str]:
    """Return the names of the projections that a state has LoRA factors for."""
    return sorted(key.removesuffix(".lora_A") for key in state if key.endswith(".lora_A"))


def by_shape(model: nn.Module, names: Iterable[str]) -> list[list[str]]:
    """Group the names of projections by shape, so that each group's factors can be stacked."""
    groups = defaultdict(list)
    for name in names:
        layer = model.get_submodule(name)
        groups[layer.out_features, layer.in_features].append(name)
    return list(groups.values())


def joined(history: Sequence[State], name: str) -> tuple[Tensor, Tensor, Tensor]:
    """Join all adapters of a projection along the rank. Return A, B and each direction's scale."""
    states = [state for state in history if f"{name}.lora_A" in state]
    a = [state[f"{name}.lora_A"] for state in states]
    b = [state[f"{name}.lora_B"] for state in states]
    scale = [state["scale"].expand(len(rows)) for state, rows in zip(states, a, strict=True)]
    return torch.cat(a), torch.cat(b, dim=1), torch.cat(scale)


def stacked(history: Sequence[State], names: Sequence[str], device: torch.device) -> Factors:
    """Join the adapters of `history`, and stack them over the projections `names`."""
    a, b, scale = zip(*(joined(history, name) for name in names), strict=True)
    return Factors(torch.stack(a).to(device), torch.stack(b).to(device), scale[0].to(device))


def subspace_overlap(old: Tensor, new: Tensor) -> Tensor:
    """Return for each projection the share of the new rows' span that lies in the old rows'.

    It is the mean squared cosine of the principal angles, so it ignores the factors' size.

    Args:
        old: (projections, old_rank, width).
        new: (projections, rank, width).
    """
    old_basis, new_basis = torch.linalg.qr(old.mT).Q, torch.linalg.qr(new.mT).Q
    shared = (old_basis.mT @ new_basis).square().sum(dim=(1, 2))
    share: Tensor = shared / new_basis.shape[-1]
    return share.clamp(max=1)
