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
IGNORED = -100


@dataclass(frozen=True)
class Batch:
    sources: Tensor
    """(rows, longest source), padded on the right."""
    mask: Tensor
    targets: Tensor
    """(rows, longest target), padded with `IGNORED`."""
    lengths: tuple[int, ...]
    """Of the sources. They are kept on the host, where reading them waits for no device."""
    rows: Rows
    """Their places in the `Examples` that they came from."""

    @classmethod
    def of(cls, examples: Examples, rows: Rows, device: torch.device) -> Self:
        sources = padded([examples.sources[row] for row in rows])
        targets = padded([examples.targets[row] for row in rows])
        tensors = [sources.clamp(min=0), sources != IGNORED, targets]
        if device.type == "cuda":  # Only a copy from pinned memory leaves the host running.
            tensors = [tensor.pin_memory() for tensor in tensors]
        sources, mask, targets = (tensor.to(device, non_blocking=True) for tensor in tensors)
        return cls(sources, mask, targets, tuple(len(examples.sources[row]) for row in rows), rows)

    @property
    def target_tokens(self) -> Tensor:
        """How many each row has."""
        return (self.targets != IGNORED).sum(dim=1)


def padded(sequences: Sequence[Tokens | list[int]]) -> Tensor:
    """(sequences, longest), padded on the right with `IGNORED`."""
    longest = max(map(len, sequences), default=0)
    table = np.full((len(sequences), longest), IGNORED, dtype=np.int64)
    for row, tokens in zip(table, sequences, strict=True):
        row[: len(tokens)] = tokens
    return torch.from_numpy(table)


def unpadded(table: Tensor) -> tuple[Tokens, ...]:
    return tuple(row[row != IGNORED].astype(np.int32) for row in table.numpy())
