"""What `export` and `predict` return."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ScoreChange:
    """A task's accuracy under a whole adapter and under the compressed one."""

    task: str
    split: str | None = None
    """None where the task's rows are not at hand, and then the two scores are None too."""
    whole: float | None = None
    compressed: float | None = None


@dataclass(frozen=True)
class Compression:
    """What `export --rank` has done."""

    whole_rank: int
    rank: int
    is_weighted: bool
    """Whether the tasks' statistics chose what to keep."""
    changes: list[ScoreChange]
    mark: str = ""
    """`generated data` or `toy model` if the scores are no findings, and else empty."""

    def rows(self) -> list[dict[str, str]]:
        """Word each task's scores, and their mean if every task has some."""
        changes = list(self.changes)
        pairs = [
            (c.whole, c.compressed)
            for c in changes
            if c.whole is not None and c.compressed is not None
        ]
        if len(pairs) == len(changes) > 1:
            changes.append(ScoreChange("mean", "", *map(fmean, zip(*pairs, strict=True))))
        return [{"task": c.task, "split": c.split or ""} | self._scores(c) for c in changes]

    def _scores(self, change: ScoreChange) -> dict[str, str]:
        texts = ["not measured", "not measured", ""]
        if (whole := change.whole) is not None and (kept := change.compressed) is not None:
            texts = [f"{whole:.1f}", f"{kept:.1f}", f"{kept - whole:+z.1f}"]
        names = f"rank {self.whole_rank}", f"rank {self.rank}", "change"
        return dict(zip(names, texts, strict=True))


@dataclass(frozen=True)
class Export:
    """A run, written as files that PEFT or transformers load."""

    folder: Path
    run_id: str
    position: int
    merged: bool
    study: str
    compression: Compression | None = None
    """None unless `rank` was given and is below the adapter's own."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """A run's answers to new rows."""

    rows: "pd.DataFrame" = field(repr=False)
    """The file's columns, and `prediction`."""
    run_id: str
    labelled: int
    """How many of the rows have a label."""
    accuracy: float | None
    """The score from 0 to 100 on the rows that have a label, by each task's metric."""
    generated: bool
    """Whether the run learned generated stand-in tasks."""
    mark: str
    """`generated data` or `toy model` if the accuracy is no finding, and else empty."""
