"""What a worker is told. These are plain values, so that every layer can import them."""

import hashlib
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from olora_ray.declarations import Precision, Scoring, StageSettings
from olora_ray.hashing import digest, seed_of

Split = Literal["validation", "test", "watched"]
Tokens = NDArray[np.int32]
EXACT = "exact"


@dataclass(frozen=True)
class ModelSpec:
    """The untrained model that a run starts from, and the method that adapts it."""

    source: str
    """A Hub id, or a folder."""
    revision: str
    """The Hub commit, or the checksum of the folder."""
    is_folder: bool = False
    precision: Precision = "fp32"
    method: str = "olora"
    encoder: "ModelSpec | None" = None
    extractor: "ModelSpec | None" = None


@dataclass(frozen=True)
class Stage:
    """One task learned on top of a parent stage."""

    id: str
    parent_id: str
    position: int
    task: str
    seed: int
    rows: str
    """The id of the `Examples` to train on."""
    settings: StageSettings
    phase: str = ""

    def in_phase(self, phase: str, epochs: int, learning_rate: float) -> Self:
        settings = replace(self.settings, epochs=epochs, learning_rate=learning_rate)
        return replace(self, phase=phase, settings=settings)

    def seed_for(self, *purpose: object) -> int:
        """A seed that siblings share, since it ignores the settings."""
        return seed_of(self.seed, self.position, self.task, *purpose)


@dataclass(frozen=True)
class Metric:
    """A registered metric, as a run uses it."""

    name: str = EXACT
    tag: str = ""
    """A plug-in's version."""
    settings: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class Evaluation:
    """Which rows of a task are scored, and how."""

    task: str
    split: Split
    rows: str
    """The id of the `Examples` to score."""
    scoring: Scoring | Literal["likeliest"] = "one_pass"
    max_new_tokens: int = 50
    metric: Metric = Metric()
    revision: int = 0
    """Raised for those whose stored answers a correction has made stale."""

    @cached_property
    def id(self) -> str:
        metric = [] if self.metric == Metric() else [astuple(self.metric)]
        added = *metric, *filter(None, [self.revision])
        return digest(self.task, self.split, self.rows, self.scoring, self.max_new_tokens, *added)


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
    """Where in each source the row's own text starts and ends. Without them, all of it is."""
    others: tuple[tuple[str, ...], ...] = ()
    """For each row, its further right answers, if any row has some."""
    truncated: int = 0
    """How many prompts were cut to fit."""

    @classmethod
    def of(cls, sources: Sequence[Tokens], targets: Sequence[Tokens]) -> Self:
        """Rows to train on, which come from no one file and cannot be scored."""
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
        """The prompt without the row's own text."""
        return np.delete(self.sources[row], self._span(row))

    def _span(self, row: int) -> slice:
        return slice(*self.spans[row]) if self.spans else slice(None)

    @cached_property
    def tokens(self) -> int:
        return sum(map(len, self.sources + self.targets))

    @cached_property
    def id(self) -> str:
        """A hash of the content, so that changed data never finds a stale stage."""
        sequences, content = self.sources + self.targets, hashlib.sha256()
        for tokens in sequences:
            content.update(np.asarray(tokens, "<i4").tobytes())
        lengths, others = list(map(len, sequences)), [self.others] * bool(self.others)
        return digest(self.ids, lengths, content.hexdigest(), self.answers, self.options, *others)


@dataclass(frozen=True, eq=False)
class Answers:
    """What a model made of each of a set of `Examples`."""

    example_id: NDArray[np.int64]
    correct: NDArray[np.bool_]
    loss: NDArray[np.float32]
    """Mean cross-entropy over the tokens of the right answer."""
    valid: NDArray[np.bool_] | None = None
    """Whether the answer was one of the options. Only generation finds out."""
    score: NDArray[np.float64] | None = None
    """From 0 to 1, under a metric other than exact match."""
    prediction: NDArray[np.object_] | None = None
    """The text, where all of it was generated."""

    @classmethod
    def joined(cls, parts: Sequence["Answers"], ids: Sequence[int]) -> Self:
        """In the sequence of `ids`."""
        place = {id_: n for n, id_ in enumerate(np.concatenate([p.example_id for p in parts]))}
        order = [place[id_] for id_ in ids]
        known = [name for name, column in vars(parts[0]).items() if column is not None]
        return cls(**{n: np.concatenate([getattr(p, n) for p in parts])[order] for n in known})

    @property
    def scores(self) -> NDArray[np.float64]:
        """Each row's value of the task's metric, from 0 to 1."""
        return self.correct.astype(np.float64) if self.score is None else self.score

    @property
    def accuracy(self) -> float:
        return 100 * float(self.scores.mean())


class Diagnostic(NamedTuple):
    """Something that a method measured of itself."""

    measure: str
    value: float
    part: int | None = None
    """The expert, or the stage whose adapter or rows it is about, counted from 1."""
    layer: str | None = None


Finding = Diagnostic  # Its released name.
