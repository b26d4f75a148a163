"""Lay rows out in micro-batches that hold little padding."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from olora_ray.backbone.batch import Rows
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage


@dataclass
class TokenBudget:
    """The most padded tokens in a micro-batch. It shrinks until they fit in memory."""

    tokens: int
    overhead: int
    """What one more micro-batch costs in fixed work, as a number of tokens."""

    @classmethod
    def for_device(cls, device: torch.device, tokens: int | None = None) -> Self:
        """A CPU is fastest on what stays in its cache, a GPU on as much as it can hold."""
        if device.type == "cpu":
            return cls(tokens or 4096, overhead=512)
        return cls(tokens or _first_guess(device), overhead=4096)

    @classmethod
    def for_generation(cls, device: torch.device, tokens: int | None = None) -> Self:
        """Each step reads all weights for a single token a row, so it wants many rows at once."""
        return cls(
            tokens or (16384 if device.type == "cpu" else _first_guess(device)), overhead=4096
        )

    def halve(self, batches: Sequence[Rows], lengths: Rows) -> bool:
        """Make the largest of `batches` split in two. False if they are single rows already."""
        sizes = [len(rows) * int(lengths[rows].max()) for rows in batches if len(rows) > 1]
        if sizes:
            self.tokens = max(sizes) // 2
        return bool(sizes)


def _first_guess(device: torch.device) -> int:
    """32,768 tokens on a card of 80 GB, and fewer in proportion, as a power of 2."""
    if device.type != "cuda":
        return 32768
    share = torch.cuda.get_device_properties(device).total_memory / 80e9
    return int(min(2 ** round(math.log2(32768 * share)), 32768))


def lengths_of(examples: Examples) -> Rows:
    pairs = zip(examples.sources, examples.targets, strict=True)
    return np.array([len(source) + len(target) for source, target in pairs])


def global_batches(stage: Stage, count: int) -> Iterator[Rows]:
    """The rows of each optimizer step: shuffled every epoch, with the last partial batch kept."""
    size = stage.settings.batch_size
    for epoch in range(stage.settings.epochs):
        order = np.random.default_rng(stage.seed_for("order", epoch)).permutation(count)
        yield from (order[start : start + size] for start in range(0, count, size))


def share_of(rows: Rows, lengths: Rows, rank: int, workers: int) -> Rows:
    """One worker's rows, longest first: neighbours in length, and an equal share of the tokens."""
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    ends = np.cumsum(lengths[rows])
    owners = (ends - lengths[rows] / 2) * workers // ends[-1]
    share: Rows = rows[owners == rank]
    return share


def micro_batches(rows: Rows, lengths: Rows, budget: TokenBudget) -> list[Rows]:
    """Cut rows, given longest first, so that padded tokens plus overhead are fewest.

    A row that is longer than the budget goes alone.
    """
    count = len(rows)
    cost = np.zeros(count + 1, dtype=np.int64)  # of the best way to cut rows[start:]
    take = np.ones(count, dtype=np.int64)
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
