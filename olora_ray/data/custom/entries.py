"""Turn one row of a table into its text and its answers, for training and for `predict` alike."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from olora_ray.data.custom.choices import Choice, choices_in
from olora_ray.data.readers import nested
from olora_ray.data.readers.table import Table, column_named, find_column
from olora_ray.data.tasks import Task, Turn


class Entry(NamedTuple):
    """A row as it was read."""

    text: str
    answers: list[str]
    """The right answers, as the file writes them."""
    fields: tuple[str, ...]
    """The text of each text column."""
    choices: tuple[Choice, ...] = ()
    turns: tuple[Turn, ...] = ()


class Reading(NamedTuple):
    """Which columns of one table hold what."""

    text: Mapping[str, str]
    """The column for each name that the prompt shows."""
    label: str | None
    """The column of the answers. If it is the only text column too, it holds whole chats."""
    choices: tuple[str, ...] = ()
    turns: tuple[tuple[str, str], ...] = ()
    turn_keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, task: Task, table: Table, text: Mapping[str, str], label: str | None) -> Self:
        """Add the task's further columns. A table may lack those of earlier turns."""
        choices = tuple(find_column(table, name, table.where) for name in task.choice_columns)
        turns = [(role, column_named(table, name)) for role, name in task.turn_columns]
        present = tuple((role, column) for role, column in turns if column)
        return cls(text, label, choices, present, task.turn_keys)

    @property
    def is_chat(self) -> bool:
        return list(self.text.values()) == [self.label]

    def entry(self, row: Mapping[str, str]) -> Entry:
        """Read a row. Raises `ValueError` with the cause."""
        cells = [row[column] for column in self.text.values()]
        choices = choices_in([row[column] for column in self.choices]) if self.choices else ()
        turns: list[Turn] = []
        fields: tuple[str, ...]
        if self.is_chat:
            turns, answer = nested.exchange_in(cells[0], self.turn_keys)
            fields, answers = (nested.tidy(nested.transcript(turns)),), [answer] if answer else []
        else:
            fields = tuple(nested.text_in(cell, self.turn_keys) for cell in cells)
            answers = nested.answers_in(row[self.label], self.turn_keys) if self.label else []
            if len(cells) == 1 and nested.holds_chat(cells[0]) and not choices:
                turns = nested.turns_in(cells[0], self.turn_keys)
        text = "\n".join([self.joined(fields), *(f"{c.letter}. {c.text}" for c in choices)])
        if earlier := self._earlier_turns(row):
            turns = [*earlier, *(turns or [Turn("user", text)])]
            text = nested.tidy(nested.transcript(turns))
        return Entry(text, answers, fields, choices, tuple(turns) if len(turns) > 1 else ())

    def joined(self, fields: tuple[str, ...]) -> str:
        """Join the text columns. Several get their names, except in a user's turn of Alpaca."""
        if len(fields) == 1 or (self.turns and tuple(self.text) == ("instruction", "input")):
            return "\n".join(filter(None, fields))
        return "\n".join(f"{name}: {field}" for name, field in zip(self.text, fields, strict=True))

    def _earlier_turns(self, row: Mapping[str, str]) -> list[Turn]:
        turns = []
        for role, column in self.turns:
            if role == "history":
                turns += nested.history_in(row[column], self.turn_keys)
            elif is_filled(field := row[column]):
                # Tools keep their JSON, since a call has to repeat its names.
                turns.append(Turn(role, str(field) if role == "tools" else nested.text_in(field)))
        return turns


def is_filled(field: str) -> bool:
    return field.strip() not in ("", "[]", "{}")
