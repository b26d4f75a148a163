"""Second moments of a projection's inputs (C) and output gradients (G), kept small.

Whole matrices would take 900 MB a task on T5-large. So a moment keeps only its leading eigenvectors
and their eigenvalues, and replaces all other eigenvalues by their mean.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self, get_args

import torch
from torch import Tensor
from torch.nn.functional import pad

from olora_ray.methods.base import State

Side = Literal["inputs", "gradients"]

TASKS_WORTH = 3
"""A sum over tasks keeps at most this many times one task's directions, to bound its cost."""
_ITERATIONS = 4
_FEW = 0.65
"""The most rows, as a share of their width, for which finding their span pays."""


@dataclass(frozen=True)
class Moment:
    """The matrix vectorsᵀ · diag(excess) · vectors + floor · I, or a stack of such matrices."""

    vectors: Tensor
    """(…, directions, width): orthonormal, the leading one first."""
    excess: Tensor
    """(…, directions): by how much each one's eigenvalue exceeds the floor."""
    floor: Tensor
    """(…): the eigenvalue of all other directions."""

    @classmethod
    def leading(cls, matrix: Tensor, count: int) -> Self:
        """Approximate a positive semi-definite matrix by `count` directions, keeping its trace."""
        return cls._with_floor(*_eigenpairs(matrix, count), matrix.trace())

    @classmethod
    def of_rows(cls, rows: Tensor, count: int) -> Self:
        """Return `leading` of rowsᵀ · rows. Few rows make it a small problem within their span."""
        rows = pad(rows, (0, 0, 0, max(count - len(rows), 0)))
        if len(rows) > _FEW * rows.shape[1]:
            return cls.leading(rows.T @ rows, count)
        span, within = torch.linalg.qr(rows.T)
        values, vectors = _eigenpairs(matrix := within @ within.T, count)
        return cls._with_floor(values, vectors @ span.T, matrix.trace())

    @classmethod
    def _with_floor(cls, values: Tensor, vectors: Tensor, trace: Tensor) -> Self:
        others = vectors.shape[1] - len(values)
        rest = (trace - values.sum()) / others if others else values.new_zeros(())
        floor = rest.clamp(min=0)
        return cls(vectors, (values - floor).clamp(min=0), floor)

    @classmethod
    def total(cls, parts: Sequence["Moment"], scale: float = 1.0, most: int | None = None) -> Self:
        """Return `scale` times the sum of `parts`, with at `most` so many directions."""
        if len(parts) == 1:
            return cls(parts[0].vectors, scale * parts[0].excess, scale * parts[0].floor)
        factor = torch.cat([part.vectors * part.excess.sqrt()[:, None] for part in parts])
        count = min(len(factor), most or TASKS_WORTH * len(parts[0].vectors))
        merged = cls.of_rows(factor, count)
        floor = merged.floor + sum(part.floor for part in parts)
        return cls(merged.vectors, scale * merged.excess, scale * floor)

    @classmethod
    def stack(cls, parts: Sequence["Moment"]) -> Self:
        return cls(*map(torch.stack, zip(*(vars(part).values() for part in parts), strict=True)))

    def of(self, rows: Tensor) -> Tensor:
        """Return rows · matrix · rowsᵀ, from (…, rank, width) to (…, rank, rank)."""
        along = rows @ self.vectors.mT
        across = self.floor[..., None, None] * (rows @ rows.mT)
        return (along * self.excess[..., None, :]) @ along.mT + across

    def dense(self) -> Tensor:
        """Return the matrix itself: (…, width, width)."""
        width = self.vectors.shape[-1]
        return self.of(torch.eye(width, device=self.vectors.device))

    def holding(self, energy: float) -> Tensor:
        """Return the fewest leading directions that hold the share `energy` of the trace.

        They are (directions, width). If all kept directions together hold less, return them all.
        """
        values = self.excess + self.floor
        trace = self.excess.sum() + self.vectors.shape[-1] * self.floor
        is_needed = values.cumsum(dim=0) - values < energy * trace
        # Leave out directions that no input has. They are only rounding noise.
        chosen = self.vectors[is_needed & (self.excess > 1e-6 * trace)]
        # Stored vectors are rounded to fp16, and a projection along those would leak.
        basis: Tensor = torch.linalg.qr(chosen.T).Q.T
        return basis


def to_state(moments: Mapping[tuple[str, Side], Moment]) -> State:
    """Pack one task's statistics. A moment that several projections share is stored once."""
    state: State = {}
    numbers: dict[int, int] = {}
    for (name, side), moment in moments.items():
        if id(moment) not in numbers:
            number = numbers[id(moment)] = len(numbers)
            # The entries of a unit vector fit fp16. Eigenvalues would overflow it.
            state[f"{number}.vectors"] = moment.vectors.half().cpu().contiguous()
            state[f"{number}.excess"] = moment.excess.cpu().contiguous()
            state[f"{number}.floor"] = moment.floor.cpu()
        state[f"{name}.{side}"] = torch.tensor(numbers[id(moment)])
    return state


def from_state(state: State, name: str, side: Side, device: torch.device) -> Moment:
    """Unpack one moment of the projection `name`, in fp32."""
    number = int(state[f"{name}.{side}"])
    parts = (state[f"{number}.{part}"] for part in ("vectors", "excess", "floor"))
    return Moment(*(part.to(device, torch.float32) for part in parts))


class OldTasks:
    """The statistics of the tasks learned so far, summed when they are first asked for."""

    def __init__(
        self, tasks: Sequence[State], device: torch.device, *, averages: bool = True
    ) -> None:
        self._tasks, self._device, self._averages = tasks, device, averages
        self._totals: dict[tuple[int, ...], Moment] = {}

    def __len__(self) -> int:
        return sum(map(task_count, self._tasks))

    def moment(self, name: str, side: Side, width: int) -> Moment:
        """Return a projection's C summed over the tasks, or its G averaged: 0 with no task."""
        if not self._tasks:
            zeros = partial(torch.zeros, device=self._device)
            return Moment(zeros(0, width), zeros(0), zeros(()))
        shared = tuple(int(state[f"{name}.{side}"]) for state in self._tasks)
        if shared not in self._totals:
            parts = [from_state(state, name, side, self._device) for state in self._tasks]
            most = max(
                len(part.vectors) * (TASKS_WORTH if task_count(state) == 1 else 1)
                for part, state in zip(parts, self._tasks, strict=True)
            )
            scale = 1 / len(self) if side == "gradients" and self._averages else 1
            self._totals[shared] = Moment.total(parts, scale, most)
        return self._totals[shared]


def task_count(state: State) -> int:
    """Count the tasks whose statistics are summed in a state."""
    return int(state.get("tasks", 1))


def moments_in(state: State) -> list[tuple[str, Side]]:
    """List the projection and the side of each moment in a state."""
    return [
        (key.removesuffix(f".{side}"), side)
        for key in sorted(state)
        for side in get_args(Side)
        if key.endswith(f".{side}")
    ]


def summed(tasks: Sequence[State]) -> State:
    """Sum the statistics of some tasks into a state that stands for all, and stops growing."""
    totals = OldTasks(tasks, torch.device("cpu"), averages=False)
    moments = {key: totals.moment(*key, width=0) for key in moments_in(tasks[0])}
    return to_state(moments) | {"tasks": torch.tensor(len(totals))}


def _eigenpairs(matrix: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the `count` largest eigenvalues, and their vectors as rows.

    Where few of many are wanted, subspace iteration (Halko et al., arXiv 0909.4061) finds them
    for a fraction of the cost.
    """
    width = len(matrix)
    if width <= max(4 * count, 256):
        values, vectors = _eigh(matrix)
    else:
        generator = torch.Generator().manual_seed(0)
        basis = torch.randn(width, count + count // 2 + 8, generator=generator).to(matrix)
        for _ in range(_ITERATIONS):
            basis = torch.linalg.qr(matrix @ basis).Q
        values, within = _eigh(basis.T @ matrix @ basis)
        vectors = basis @ within
    return values.flip(0)[:count].clamp(min=0), vectors.T.flip(0)[:count]


def _eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Decompose in fp32 if that works, since fp64 takes more than twice as long.

    On some matrices of very low rank, LAPACK in fp32 fails to converge or returns NaN.
    """
    with suppress(torch.linalg.LinAlgError):
        values, vectors = torch.linalg.eigh(matrix)
        if (values.sum() + vectors.sum()).isfinite():
            return values, vectors
    values, vectors = torch.linalg.eigh(matrix.double())
    return values.to(matrix), vectors.to(matrix)
