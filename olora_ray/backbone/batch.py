"""Rows as padded tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from olora_ray.domain.examples import Examples, Tokens

Rows = NDArray[np.int64]
"""Indices of rows in an `Examples`."""
IGNORED = -100
"""The token id of padding, which losses skip."""


@dataclass(frozen=True)
class Batch:
    """Some rows as padded tensors on a device."""

    sources: Tensor
    """(rows, longest source), padded on the right."""
    mask: Tensor
    """(rows, longest source): True on real tokens."""
    targets: Tensor
    """(rows, longest target), padded with `IGNORED`."""
    lengths: tuple[int, ...]
    """The length of each source. It stays on the host, so reading it waits for no device."""
    rows: Rows
    """The index of each row in the `Examples` that it came from."""

    @classmethod
    def of(cls, examples: Examples, rows: Rows, device: torch.device) -> Self:
        sources = padded([examples.sources[row] for row in rows])
        targets = padded([examples.targets[row] for row in rows])
        tensors = [sources.clamp(min=0), sources != IGNORED, targets]
        if device.type == "cuda":  # The host need not wait for a copy from pinned memory.
            tensors = [tensor.pin_memory() for tensor in tensors]
        sources, mask, targets = (tensor.to(device, non_blocking=True) for tensor in tensors)
        return cls(sources, mask, targets, tuple(len(examples.sources[row]) for row in rows), rows)

    @property
    def target_tokens(self) -> Tensor:
        """The number of tokens in each row's target."""
        return (self.targets != IGNORED).sum(dim=1)


def padded(sequences: Sequence[Tokens | list[int]]) -> Tensor:
    """Stack sequences to (sequences, longest), padded on the right with `IGNORED`."""
    longest = max(map(len, sequences), default=0)
    table = np.full((len(sequences), longest), IGNORED, dtype=np.int64)
    for row, tokens in zip(table, sequences, strict=True):
        row[: len(tokens)] = tokens
    return torch.from_numpy(table)


def unpadded(table: Tensor) -> tuple[Tokens, ...]:
    """Undo `padded`."""
    return tuple(row[row != IGNORED].astype(np.int32) for row in table.numpy())
