"""The rows in a user's files: which columns hold what, and which rows have an answer."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from olora_ray.data.custom import answers, columns, layouts
from olora_ray.data.custom.entries import Entry, Reading
from olora_ray.data.custom.places import Places
from olora_ray.data.custom.task_file import TaskFile
from olora_ray.data.readers.nested import tidy, turn_keys_in
from olora_ray.data.readers.table import Absent, column_named, find_column
from olora_ray.data.readers.totals import check_has_no_totals
from olora_ray.data.tasks import Part, Task
from olora_ray.utils.errors import InputError, quote

Entries = dict[int, Entry]
"""Rows as they were read, by their index in their table."""


class Contents:
    """What the files of a task hold. Each is read once, when it is first needed."""

    def __init__(
        self, folder: Path, name: str, file: Path, given: TaskFile, trained: Task | None = None
    ) -> None:
        """`trained` is a stored task, whose choice of columns stands."""
        self._trained = trained
        self._folder, self._name, self.file, self.given = folder, name, file, given
        self.places = Places(folder, name, file, given)
        self.table = cache(self.places.read)
        self.entries = cache(lambda part: dict(self._read_entries(part)))

    @cached_property
    def keys(self) -> TaskFile:
        """The keys of the task file, completed by what the training rows' columns imply."""
        keys = layouts.completed(self.given, self.table("train"), self._folder)
        columns.check_present(self.table("train"), keys, self.file)
        return keys

    @cached_property
    def outline(self) -> Task:
        """The task as far as it is known before its answers are read."""
        if self._trained:
            return self._trained
        keys, table = self.keys, self.table("train")
        named = (column_named(table, name) for name in (*keys.text, keys.label, *keys.history))
        found = {key for c in filter(None, named) for row in table for key in turn_keys_in(row[c])}
        return Task(
            self._name, keys.family, keys.instruction.strip(), lists_options=keys.list_labels,
            text_columns=keys.text, label_column=keys.label, frame=keys.frame(),
            choice_columns=keys.choices, turn_columns=keys.turn_columns,
            turn_keys=tuple(sorted(found - set(keys.ignore))),
        )  # fmt: skip

    def answered(self, part: Part) -> Entries:
        """Return the rows that have an answer. Refuse a table that has none."""
        entries, missing = self.entries(part), self.missing
        if not entries:
            taken = f" that `where` in {self.file} takes" if self.given.where else ""
            raise InputError(f"{self.table(part).where} has no rows{taken}.")
        if own := {n: e for n, e in entries.items() if e.answers and e.answers[0] not in missing}:
            return own
        marks = f" or {quote(min(missing))}" if missing else ""
        label = quote(self.outline.label_column)
        raise self._unlabelled(part, f"column {label} is empty{marks} in every row")

    @cached_property
    def firsts(self) -> list[str]:
        """The answer to learn of each training row, as it is written."""
        return [entry.answers[0] for entry in self.answered("train").values()]

    @cached_property
    def written(self) -> set[str]:
        """All answers of the training rows, with any marks for a missing one."""
        return {answer for entry in self.entries("train").values() for answer in entry.answers}

    @cached_property
    def missing(self) -> set[str]:
        """The values of the label column that mark a row as unlabelled."""
        keys = self.keys
        if "missing" in keys.model_fields_set:
            return set(map(tidy, keys.missing))
        if keys.choices:
            return {"-1"} - {c.text for e in self.entries("train").values() for c in e.choices}
        if keys.answers == "text":
            return set()
        return answers.marks_of_missing(keys.labels or self.written) - set(keys.labels)

    def _reading(self, part: Part) -> Reading:
        task, table = self.outline, self.table(part)
        try:
            text = {name: find_column(table, name, table.where) for name in task.text_columns}
            has_answers = part == "train" or column_named(table, task.label_column)
            label = find_column(table, task.label_column, table.where) if has_answers else None
        except InputError as error:
            advice = columns.advice_on_columns(table, self.given, self.file)
            raise InputError(f"{error}\n{advice}") from None
        if label is None:
            raise self._unlabelled(part, f"it has no column {quote(task.label_column)}")
        if not self._trained:
            columns.check_columns(table, self.given, self.keys, self.file)
        return Reading.of(task, table, text, label)

    def _read_entries(self, part: Part) -> Iterator[tuple[int, Entry]]:
        table, reading = self.table(part), self._reading(part)
        wanted = {find_column(table, c, table.where): v for c, v in self.given.where.items()}
        check_has_no_totals(table)
        for index, row in enumerate(table):
            if any(row[c].strip().casefold() != value.casefold() for c, value in wanted.items()):
                continue
            try:
                yield index, _whole_entry(reading, row)
            except ValueError as error:
                raise InputError(f"{table.at(index)}: {error}.") from None

    def _unlabelled(self, part: Part, cause: str) -> InputError:
        advice = f"The key label of {self.file} chooses the column of the answers."
        if part == "test":
            advice = self.places.advice_on_unlabelled_test()
        return InputError(f"{self.table(part).where} has no answers: {cause}.\n{advice}")


def _whole_entry(reading: Reading, row: Mapping[str, str]) -> Entry:
    """Read a row. Raises `ValueError` if it is broken, rather than just unlabelled."""
    entry, label = reading.entry(row), str(reading.label)
    if reading.is_chat and not (entry.answers and any(entry.fields)):
        raise ValueError(
            f"column {quote(label)} has no question and answer. Mend or delete the row"
        )
    if isinstance(row[label], Absent):
        raise ValueError(
            f"column {quote(label)} is empty, as the line ends before it.\nPut a field of several "
            "lines in quotes, and end an unlabelled row with its separator"
        )
    if entry.answers and not any(entry.fields):
        first = next(iter(reading.text.values()))
        raise ValueError(f"column {quote(first)} is empty. Fill it in, or delete the row")
    return entry
