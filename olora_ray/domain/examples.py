"""The tokenised rows that a worker trains on or scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from olora_ray.domain.ids import examples_id

Split = Literal["validation", "test", "watched"]
Tokens = NDArray[np.int32]


@dataclass(frozen=True)
class Lengths:
    """How many tokens some rows had before they were cut."""

    FEWEST_OF_A_PASSAGE: ClassVar = 8

    frame: int = 0
    """The prompt without any row."""
    prompt: int = 0
    """The longest prompt."""
    answer: int = 0
    """The longest answer."""
    needed: int = 0
    """The limit at which no prompt loses more than it can do without. 0 if none has."""
    cut_answers: Mapping[str, int] = field(default_factory=dict)
    """The length of each answer that was cut."""


@dataclass(frozen=True, eq=False)
class Examples:
    """The tokenised rows of one split of one task."""

    ids: tuple[int, ...]
    """Each row's place in the file that it came from, counted from 0."""
    sources: tuple[Tokens, ...]
    targets: tuple[Tokens, ...]
    answers: tuple[str, ...]
    options: tuple[str, ...] = ()
    """The valid answers; empty where they are free text."""
    option_tokens: tuple[Tokens, ...] = ()
    spans: tuple[tuple[int, int], ...] = ()
    """Where the row's own text starts and ends in each source. Empty if it is the whole source."""
    others: tuple[tuple[str, ...], ...] = ()
    """For each row, its further right answers, if any row has some."""
    truncated: int = 0
    """How many rows had their prompt or their answer cut to fit."""
    lengths: Lengths = field(default_factory=Lengths)

    @classmethod
    def of(cls, sources: Sequence[Tokens], targets: Sequence[Tokens]) -> Self:
        """Make rows to train on. They come from no file, and cannot be scored."""
        return cls(tuple(range(len(sources))), tuple(sources), tuple(targets), ("",) * len(sources))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> Self:
        sources = [source for part in parts for source in part.sources]
        return cls.of(sources, [target for part in parts for target in part.targets])

    def __len__(self) -> int:
        return len(self.ids)

    def subset(self, rows: NDArray[np.integer]) -> Self:
        names = (
            "ids",
            "sources",
            "targets",
            "answers",
            *(n for n in ("spans", "others") if getattr(self, n)),
        )
        columns: dict[str, Any] = {n: tuple(getattr(self, n)[row] for row in rows) for n in names}
        return replace(self, **columns)

    def right_answers(self, row: int) -> tuple[str, ...]:
        return self.answers[row], *(self.others[row] if self.others else ())

    def passage(self, row: int) -> Tokens:
        return self.sources[row][self._span(row)]

    def template(self, row: int) -> Tokens:
        """Return the prompt without the row's own text."""
        return np.delete(self.sources[row], self._span(row))

    def _span(self, row: int) -> slice:
        return slice(*self.spans[row]) if self.spans else slice(None)

    @cached_property
    def tokens(self) -> int:
        return sum(map(len, self.sources + self.targets))

    @cached_property
    def id(self) -> str:
        """A hash of the content, so that changed data never finds a stale stage."""
        sequences = self.sources + self.targets
        return examples_id(self.ids, sequences, self.answers, self.options, self.others)
