"""How rows are scored, and what a model answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from olora_ray.domain.examples import Split
from olora_ray.domain.ids import evaluation_id
from olora_ray.settings.declarations import Scoring

EXACT = "exact"


@dataclass(frozen=True)
class Metric:
    """A registered metric, as a run uses it."""

    name: str = EXACT
    tag: str = ""
    """A plug-in's version."""
    settings: tuple[tuple[str, Any], ...] = ()
    unicode: bool = False
    """Whether a built-in metric reads every script, sign and symbol, or only ASCII words."""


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
    """Raised where a bug fix has made stored answers wrong, so that they are scored again."""

    @cached_property
    def id(self) -> str:
        metric = self.metric.name, self.metric.tag, self.metric.settings
        return evaluation_id(
            task=self.task,
            split=self.split,
            rows_id=self.rows,
            scoring=self.scoring,
            max_new_tokens=self.max_new_tokens,
            metric=None if self.metric.name == EXACT else metric,
            revision=self.revision,
            unicode=self.metric.unicode,
        )


@dataclass(frozen=True, eq=False)
class Answers:
    """How a model did on each row of some `Examples`."""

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
        """Join the answers to several parts of some rows, sorted as `ids` are."""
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
    """A measurement of a method's inner workings: one row of the `internals` table."""

    measure: str
    value: float
    part: int | None = None
    """The expert, or the stage whose adapter or rows it is about, counted from 1."""
    layer: str | None = None
