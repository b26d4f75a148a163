"""Lay rows out in micro-batches that hold little padding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from olora_ray.backbone.batch import Rows
from olora_ray.domain.examples import Examples


@dataclass
class TokenBudget:
    """The limit on the padded tokens of a micro-batch. It shrinks when memory runs out."""

    tokens: int
    overhead: int
    """The fixed cost of one more micro-batch, as the number of tokens that cost as much."""

    @classmethod
    def for_device(cls, device: torch.device, tokens: int | None = None) -> Self:
        """Return a first budget: what stays in a CPU's cache, or all that a GPU may hold."""
        if device.type == "cpu":
            return cls(tokens or 4096, overhead=512)
        return cls(tokens or _first_guess(device), overhead=4096)

    @classmethod
    def for_generation(cls, device: torch.device, tokens: int | None = None) -> Self:
        """Return a first budget for decoding.

        Each step reads all weights for one token a row, so decoding is faster on many rows at once.
        """
        return cls(
            tokens or (16384 if device.type == "cpu" else _first_guess(device)), overhead=4096
        )

    def halve(self, batches: Sequence[Rows], lengths: Rows) -> bool:
        """Shrink to half of the largest of `batches`. Return False if all are single rows."""
        sizes = [len(rows) * int(lengths[rows].max()) for rows in batches if len(rows) > 1]
        if sizes:
            self.tokens = max(sizes) // 2
        return bool(sizes)


def _first_guess(device: torch.device) -> int:
    """Return 32,768 tokens for a GPU of 80 GB, or fewer in proportion, as a power of 2."""
    if device.type != "cuda":
        return 32768
    share = torch.cuda.get_device_properties(device).total_memory / 80e9
    return int(min(2 ** round(math.log2(32768 * share)), 32768))


def lengths_of(examples: Examples) -> Rows:
    """Return the number of tokens in each row's source and target together."""
    pairs = zip(examples.sources, examples.targets, strict=True)
    return np.array([len(source) + len(target) for source, target in pairs])


def share_of(rows: Rows, lengths: Rows, rank: int, workers: int) -> Rows:
    """Return one worker's share of `rows`, longest first.

    Each worker gets rows of similar length, and about the same number of tokens.
    """
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    ends = np.cumsum(lengths[rows])
    owners = (ends - lengths[rows] / 2) * workers // ends[-1]
    share: Rows = rows[owners == rank]
    return share


def micro_batches(rows: Rows, lengths: Rows, budget: TokenBudget) -> list[Rows]:
    """Cut rows, given longest first, into the micro-batches of least cost.

    The cost is their padded tokens plus the overhead of each. A row that is longer than the budget
    goes alone.
    """
    count = len(rows)
    cost = np.zeros(count + 1, dtype=np.int64)  # cost[i] is the least cost of rows[i:].
    take = np.ones(count, dtype=np.int64)  # take[i] is the size of their first micro-batch.
    for start in reversed(range(count)):
        width = lengths[rows[start]]
        most = min(max(budget.tokens // width, 1), count - start)
        options = width * np.arange(1, most + 1) + cost[start + 1 : start + most + 1]
        take[start] = options.argmin() + 1
        cost[start] = options.min() + budget.overhead
    batches, start = [], 0
    while start < count:
        batches.append(rows[start : start + take[start]])
        start += take[start]
    return batches
