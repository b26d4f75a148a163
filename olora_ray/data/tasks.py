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

NOTHING = "()"
"""The `cut` of a task whose rows have no part that they can do without."""

_ROLES = {
    "system": ("system", "developer", "tools"),
    "assistant": ("assistant", "gpt", "model", "bot", "ai", "function_call"),
    "tool": ("tool", "function", "observation", "ipython"),
}


class Turn(NamedTuple):
    """One turn of a chat."""

    role: str
    """As the file names it, such as `user` or `human`."""
    text: str

    @property
    def speaker(self) -> str:
        return speaker_of(self.role)


def speaker_of(role: str) -> str:
    """Return a role as chat templates name it: `system`, `assistant`, `tool`, or else `user`."""
    return next((name for name, own in _ROLES.items() if role.strip().casefold() in own), "user")


class Row(NamedTuple):
    """One example: a text and its right answer."""

    id: int
    """The row's index in its file, counted from 0."""
    text: str
    label: str
    others: tuple[str, ...] = ()
    """Further answers that are right too. A model learns `label` alone."""
    turns: tuple[Turn, ...] = ()
    """The turns that `text` writes out, if it is a chat of more than one."""


@dataclass(frozen=True)
class Task:
    """A task's description: its prompt, its labels and its metric. A source has its rows."""

    name: str
    family: str
    instruction: str = ""
    options: tuple[str, ...] = ()
    """The labels in prompt order; none where answers are free text. A source fills them in."""
    lists_options: bool = True
    passage: str | None = None
    """A regular expression whose group finds a row's passage.

    The passage is the part of the text that several rows may share. It is shortened first,
    unless `cut` says otherwise.
    """
    named: bool = True
    """Whether the prompt may start with the task's family and name."""
    shown_as: str = ""
    """The name to show in the prompt, if it differs from `name`."""
    permutation: int = 0
    """The number of the permutation of the vocabulary that the rows go through, or 0."""
    metric: str = "exact"
    text_columns: tuple[str, ...] = ()
    """The columns that make a row's text. Only a user's own task has this and the next two."""
    label_column: str = "label"
    cells: tuple[tuple[str, str], ...] = ()
    """Each value of the label column, with the label that it stands for."""
    frame: tuple[str, ...] = ()
    """What goes before and after a row's text, where the prompt is not the benchmark's."""
    unicode: bool = False
    """Whether scoring reads every script, sign and symbol.

    It is False for the published benchmarks, and where the ASCII scorers suit all answers.
    """
    choice_columns: tuple[str, ...] = ()
    """The columns of a row's choices, which follow its text under the letters A, B and so on."""
    choice_answers: str = ""
    """How the label column names the right choice: `letter`, `text`, `from0` or `from1`."""
    turn_columns: tuple[tuple[str, str], ...] = ()
    """The columns of the turns before a row's text, each after `system`, `tools` or `history`."""
    turn_keys: tuple[str, ...] = ()
    """The keys of a chat's turns that are read besides role and content, such as `tool_calls`."""
    cut: str = ""
    """A regular expression whose group finds what a long row loses, if that is not its passage."""
    by_turns: bool = False
    """Whether a long chat loses its oldest turns, and a chat template gets each in its role."""
    accepts_lost_text: bool = False
    """Whether the user has asked to train on rows that lose their question or their characters."""

    def __post_init__(self) -> None:
        # JSON brings back lists.
        for name in ("options", "text_columns", "frame", "choice_columns", "turn_keys"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        for name in ("cells", "turn_columns"):
            object.__setattr__(self, name, tuple(map(tuple, getattr(self, name))))

    @cached_property
    def id(self) -> str:
        return task_id(self.record())

    def record(self) -> dict[str, Any]:
        """Return the task as it is stored and hashed. Only `TASK_KEYS` are kept when empty."""
        record = {key: getattr(self, key) for key in TASK_KEYS}
        return record | {key: value for key, value in asdict(self).items() if value}

    def label_of(self, value: str) -> str | None:
        """Return the label that a value of the label column stands for, or None if there is none.

        In a task with free-text answers, each value stands for itself.
        """
        if not self.cells:
            return value
        return self._labels_by_value.get(value, self._labels_by_value.get(value.casefold()))

    @cached_property
    def _labels_by_value(self) -> dict[str, str]:
        """The labels by value, in any case if that is unambiguous: Excel turns True into TRUE."""
        folded = {value.casefold(): label for value, label in self.cells}
        return folded | dict(self.cells) if len(folded) == len(self.cells) else dict(self.cells)

    def passage_span(self, text: str) -> tuple[int, int]:
        """Return where the passage starts and ends in a row's text. By default it is all of it."""
        return _span(self.passage, text)

    def cut_span(self, text: str) -> tuple[int, int]:
        """Return where the part of a row's text that may be cut starts and ends."""
        return _span(self.cut or self.passage, text)


def _span(pattern: str | None, text: str) -> tuple[int, int]:
    found = pattern and re.search(pattern, text, re.DOTALL)
    return found.span(1) if found else (0, len(text))


def check_labels(labels: Sequence[Any], where: str, advice: str = "", *, unicode: bool) -> None:
    """Refuse labels that exact match would score wrongly."""
    seen: dict[str, str] = {}
    for label in labels:
        if not isinstance(label, str) or not (plain := normalise(label, unicode)):
            problem = f"label {quote(label)} must be text, and not all punctuation"
        elif plain in seen:
            problem = (
                f"labels {quote(seen[plain])} and {quote(label)} cannot be told apart, "
                "since scoring ignores letter case and punctuation"
            )
        else:
            seen[plain] = label
            continue
        raise InputError(f"{where}: {problem}.\n{advice}".strip())
