"""Greedy decoding that stops working on a row once it has ended."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

_WORTH_DROPPING = 0.1
"""The share of ended rows from which copying the others' cache pays."""


class Decoding(Protocol):
    """Rows that are being answered, a token at a time."""

    def logits(self, tokens: Tensor | None) -> Tensor:
        """(rows, vocabulary), after each row's latest token. There is none at first."""

    def keep(self, rows: Tensor) -> None:
        """Forget all other rows."""


def greedy(
    decoding: Decoding, limit: int, end: int, stops: Sequence[Callable[[Tensor, Any], Tensor]]
) -> Tensor:
    """(rows, at most `limit`), filled up with `end`. `stops` are transformers' criteria."""
    tokens = decoding.logits(None).argmax(dim=-1)
    said = tokens.new_full((len(tokens), limit), end)
    rows = torch.arange(len(tokens), device=tokens.device)
    going = torch.ones_like(rows, dtype=torch.bool)
    for step in range(limit):
        said[rows, step] = tokens.where(going, end)
        going &= tokens != end
        for stop in stops:
            going &= ~stop(said[:, : step + 1], None)[rows]
        kept = going.nonzero()[:, 0]
        if not len(kept) or step + 1 == limit:
            break
        if len(kept) <= (1 - _WORTH_DROPPING) * len(rows):
            decoding.keep(kept)
            rows, going, tokens = rows[kept], going[kept], tokens[kept]
        tokens = decoding.logits(tokens).argmax(dim=-1)
    return said[:, : step + 1]
