"""Greedy decoding that stops working on a row once it has ended."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

_WORTH_DROPPING = 0.1
"""Ended rows are dropped once they are this share, since dropping copies the others' cache."""


class Decoding(Protocol):
    """The state of some rows that are being answered, one token at a time."""

    def logits(self, tokens: Tensor | None) -> Tensor:
        """Take each row's latest token, or None at first, and return (rows, vocabulary)."""

    def keep(self, rows: Tensor) -> None:
        """Go on with only these rows."""


def greedy(
    decoding: Decoding,
    limit: int,
    ends: Sequence[int],
    stops: Sequence[Callable[[Tensor, Any], Tensor]],
) -> Tensor:
    """Return the greedy tokens: (rows, at most `limit`), padded with the first of `ends`.

    Any of `ends` ends a row. `stops` are stopping criteria as transformers has them.
    """
    tokens = decoding.logits(None).argmax(dim=-1)
    end, every_end = ends[0], tokens.new_tensor(ends)
    answers = tokens.new_full((len(tokens), limit), end)
    rows = torch.arange(len(tokens), device=tokens.device)
    going = torch.ones_like(rows, dtype=torch.bool)
    for step in range(limit):
        answers[rows, step] = tokens.where(going, end)
        going &= (tokens[:, None] != every_end).all(dim=1)
        for stop in stops:
            going &= ~stop(answers[:, : step + 1], None)[rows]
        kept = going.nonzero()[:, 0]
        if not len(kept) or step + 1 == limit:
            break
        if len(kept) <= (1 - _WORTH_DROPPING) * len(rows):
            decoding.keep(kept)
            rows, going, tokens = rows[kept], going[kept], tokens[kept]
        tokens = decoding.logits(tokens).argmax(dim=-1)
    return answers[:, : step + 1]
