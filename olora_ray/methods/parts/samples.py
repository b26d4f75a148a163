"""LFPT5's samples: a row as one sequence to write, of its text, "Answer:" and its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

import numpy as np
import torch

from olora_ray.backbone.batch import padded, unpadded
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.methods.base import State

LONGEST_TEXT = 128
"""The most tokens of a sample's text."""


@dataclass(frozen=True, eq=False)
class Frame:
    """What all rows of a task have in common, which turns a sample into a row. It holds no row."""

    opening: Tokens
    """The tokens that every source starts with."""
    closing: Tokens
    """The tokens that every source ends with."""
    labels: tuple[Tokens, ...]
    """The targets that occur. It is empty for free text."""
    longest_label: int
    rows: int

    @classmethod
    def of(cls, examples: Examples) -> Self:
        sources = [source.tolist() for source in examples.sources]
        opening = _common_start([source[:-1] for source in sources])
        closing = _common_start([source[: len(opening) : -1] for source in sources])[::-1]
        labels = sorted({tuple(target) for target in examples.targets if examples.options})
        longest = max(map(len, examples.targets))
        return cls(_ids(opening), _ids(closing), tuple(map(_ids, labels)), longest, len(examples))

    @classmethod
    def read(cls, state: State) -> Self:
        return cls(
            _ids(state["opening"].tolist()),
            _ids(state["closing"].tolist()),
            unpadded(state["labels"]),
            *state["sizes"].tolist(),
        )

    def state(self) -> State:
        return {
            "opening": torch.tensor(self.opening),
            "closing": torch.tensor(self.closing),
            "labels": padded(self.labels),
            "sizes": torch.tensor([self.longest_label, self.rows]),
        }

    def around(self, text: Sequence[int] | Tokens) -> Tokens:
        """Return the source that has `text` between the opening and the closing."""
        return _ids([*self.opening, *text, *self.closing])

    def sample(self, source: Tokens, target: Tokens, separator: list[int]) -> Tokens:
        """Return the sample that stands for a row."""
        text = source[len(self.opening) : len(source) - len(self.closing)]
        return _ids([*text[:LONGEST_TEXT], *separator, *target])

    def row(
        self, sample: list[int], separator: list[int], end: int
    ) -> tuple[Tokens, Tokens] | None:
        """Return the source and target that a sample stands for, or None if it is malformed."""
        places = [n for n in range(1, len(sample)) if sample[n : n + len(separator)] == separator]
        if not places:
            return None
        text, label = sample[: places[-1]], sample[places[-1] + len(separator) :]
        is_known = not self.labels or any(label == known.tolist() for known in self.labels)
        is_whole = len(label) > 1 and label[-1] == end
        return (self.around(text), _ids(label)) if is_known and is_whole else None


def _common_start(rows: list[list[int]]) -> list[int]:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))
    return [column[0] for column in columns]


def _ids(tokens: Sequence[int]) -> Tokens:
    return np.array(tokens, dtype=np.int32)
