"""What `export` and `predict` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Export:
    """A run, written as files that PEFT or transformers load."""

    folder: Path
    run_id: str
    position: int
    merged: bool
    study: str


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
