"""What a worker is told. These are plain values, so that every layer can import them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Precision = Literal["fp32", "bf16"]
Split = Literal["validation", "test", "watched"]
Scoring = Literal["one_pass", "generate"]
Norm = Literal["l1", "squared"]
Factor = Literal["A", "B"]
Projection = Literal["none", "nullspace", "inflora", "random"]
Trainable = Literal["lora", "full"]
MemoryUse = Literal["replay", "demonstrations"]
Retrieval = Literal["graph", "nearest", "random"]
Tokens = NDArray[np.int32]


def digest(*parts: object) -> str:
    """A stable 80-bit name for JSON-like values."""
    text = json.dumps(parts, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def seed_of(*parts: object) -> int:
    """A seed that depends on `parts` alone, never on what the process did before."""
    return int(digest(*parts)[:15], 16)


@dataclass(frozen=True)
class Base:
    """The untrained model that a run starts from, and the method that adapts it."""

    source: str
    """A Hub id, or a folder."""
    revision: str
    """The Hub commit, or the checksum of the folder."""
    is_folder: bool = False
    precision: Precision = "fp32"
    method: str = "olora"
    encoder: "Base | None" = None
    extractor: "Base | None" = None


@dataclass(frozen=True)
class StatisticsRecipe:
    """How the statistics of a learned task are measured."""

    target_modules: tuple[str, ...]
    rows: int
    rank: int
    """How many leading directions of the inputs are kept."""

    def directions(self, side: str) -> int:
        """Gradients lie in far fewer directions than inputs do."""
        return self.rank if side == "inputs" else -(-self.rank // 4)

    @cached_property
    def id(self) -> str:
        return digest(self.target_modules, self.rows, self.rank)


@dataclass(frozen=True)
class StageSettings:
    """How one task is learned. The defaults are the published recipe without its penalties."""

    lambda1: float = 0.0
    lambda2: float = 0.0
    rank: int = 8
    alpha: float = 32.0
    learning_rate: float = 1e-3
    epochs: int = 1
    batch_size: int = 64
    dropout: float = 0.1
    lora_dropout: float = 0.1
    max_grad_norm: float = 1.0
    target_modules: tuple[str, ...] = ("q", "v")
    constraint: str = "olora"
    penalty: Norm = "l1"
    factor: Factor = "A"
    subspace_rank: int = 64
    update_norm: float | None = None
    trainable: Trainable = "lora"
    replay_share: float = 0.02
    fisher_rows: int = 256
    temperature: float = 2.0
    prompt_length: int = 10
    pool_size: int = 10
    top_k: int = 4
    generation_weight: float = 0.25
    reduction: int = 16
    fusion_epochs: int = 1
    fusion_rate: float = 5e-5
    experts: int = 10
    router_rank: int = 8
    capacity: int | None = None
    skills: int = 2
    memory_rows: int = 512
    memory_use: MemoryUse = "replay"
    retrieval: Retrieval = "graph"
    demonstrations: int = 2
    projection: Projection = "none"
    energy: float = 0.9
    statistics_rows: int = 48
    statistics_rank: int = 160

    @property
    def statistics(self) -> StatisticsRecipe:
        return StatisticsRecipe(self.target_modules, self.statistics_rows, self.statistics_rank)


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
class Evaluation:
    """Which rows of a task are scored, and how."""

    task: str
    split: Split
    rows: str
    """The id of the `Examples` to score."""
    scoring: Scoring | Literal["likeliest"] = "one_pass"
    max_new_tokens: int = 50

    @cached_property
    def id(self) -> str:
        return digest(self.task, self.split, self.rows, self.scoring, self.max_new_tokens)


@dataclass(frozen=True)
class Execution:
    """How the work is laid on the hardware. None of it is part of a stage's id."""

    backend: Literal["deepspeed", "torch"] = "deepspeed"
    zero_stage: int = 2
    offload: bool = False
    token_budget: int | None = None
    gradient_checkpointing: bool = False

    @property
    def shards_model(self) -> bool:
        return self.backend == "deepspeed" and self.zero_stage == 3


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
        names = ("ids", "sources", "targets", "answers", *["spans"] * bool(self.spans))
        columns: dict[str, Any] = {n: tuple(getattr(self, n)[row] for row in rows) for n in names}
        return replace(self, **columns)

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
        sequences = self.sources + self.targets
        content = hashlib.sha256(np.concatenate(sequences).astype("<i4").tobytes()).hexdigest()
        return digest(self.ids, list(map(len, sequences)), content, self.answers, self.options)


@dataclass(frozen=True, eq=False)
class Answers:
    """What a model made of each of a set of `Examples`."""

    example_id: NDArray[np.int64]
    correct: NDArray[np.bool_]
    loss: NDArray[np.float32]
    """Mean cross-entropy over the tokens of the right answer."""
    valid: NDArray[np.bool_] | None = None
    """Whether the answer was one of the options. Only generation finds out."""

    @classmethod
    def joined(cls, parts: Sequence["Answers"], ids: Sequence[int]) -> Self:
        """In the sequence of `ids`."""
        place = {id_: n for n, id_ in enumerate(np.concatenate([p.example_id for p in parts]))}
        order = [place[id_] for id_ in ids]
        known = [name for name, column in vars(parts[0]).items() if column is not None]
        return cls(**{n: np.concatenate([getattr(p, n) for p in parts])[order] for n in known})

    @property
    def accuracy(self) -> float:
        return 100 * float(self.correct.mean())


class Finding(NamedTuple):
    """Something that a method measured of itself."""

    measure: str
    value: float
    part: int | None = None
    """The expert, or the stage whose adapter or rows it is about, counted from 1."""
    layer: str | None = None
