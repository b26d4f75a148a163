"""A task and its rows."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from olora_ray.data.metrics import normalise
from olora_ray.domain.ids import TASK_KEYS, task_id
from olora_ray.utils.errors import InputError, quote

# There is no "dev": the benchmark's dev.json is a copy of its test.json.
Part = Literal["train", "test"]


class Row(NamedTuple):
    id: int
    """Its place among the rows of its file, counted from 0."""
    text: str
    label: str
    others: tuple[str, ...] = ()
    """Further answers that are right too. A model learns `label` alone."""


@dataclass(frozen=True)
class Task:
    name: str
    family: str
    instruction: str = ""
    options: tuple[str, ...] = ()
    """The labels in prompt order; none where answers are free text. A source fills them in."""
    lists_options: bool = True
    passage: str | None = None
    """A pattern whose group is the part that rows may share, and that is shortened first."""
    named: bool = True
    """Whether its prompt may start with its family and name."""
    shown_as: str = ""
    """The name in its prompt, if that is not its own."""
    permutation: int = 0
    """The number of the permutation that its rows' tokens go through. 0 is none."""
    metric: str = "exact"
    text_columns: tuple[str, ...] = ()
    """Of a user's own task: the columns that make a row's text. The next two are its too."""
    label_column: str = "label"
    cells: tuple[tuple[str, str], ...] = ()
    """Each cell of that column, with the label that it stands for."""
    frame: tuple[str, ...] = ()
    """What goes before and after a row's text, where the prompt is not the benchmark's."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", tuple(self.options))  # JSON brings back lists.
        object.__setattr__(self, "text_columns", tuple(self.text_columns))
        object.__setattr__(self, "frame", tuple(self.frame))
        object.__setattr__(self, "cells", tuple(map(tuple, self.cells)))

    @cached_property
    def id(self) -> str:
        return task_id(self.record())

    def record(self) -> dict[str, Any]:
        """Return the task as it is stored and hashed. Only `TASK_KEYS` are kept when empty."""
        record = {key: getattr(self, key) for key in TASK_KEYS}
        return record | {key: value for key, value in asdict(self).items() if value}

    def label_of(self, cell: str) -> str | None:
        """None if the task has labels, and this cell stands for none of them."""
        if not self.cells:
            return cell
        return self._by_cell.get(cell, self._by_cell.get(cell.casefold()))

    @cached_property
    def _by_cell(self) -> dict[str, str]:
        """Spreadsheets turn True into TRUE."""
        folded = {cell.casefold(): label for cell, label in self.cells}
        return folded | dict(self.cells) if len(folded) == len(self.cells) else dict(self.cells)

    def passage_span(self, text: str) -> tuple[int, int]:
        found = self.passage and re.search(self.passage, text, re.DOTALL)
        return found.span(1) if found else (0, len(text))


def check_labels(labels: Sequence[Any], where: str, advice: str = "") -> None:
    """Refuse labels that exact match would score wrongly."""
    seen: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str) or not normalise(label):
            problem = f"label {quote(label)} must be text, and not all punctuation"
        elif normalise(label) in seen:
            problem = (
                f"labels {quote(seen[normalise(label)])} and {quote(label)} cannot be told apart, "
                "since scoring ignores letter case and punctuation"
            )
        else:
            seen[normalise(label)] = label
            continue
        raise InputError(f"{where}: {problem}.\n{advice}".strip())
