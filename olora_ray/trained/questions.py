"""A user's file of new rows, each with the task whose prompt it gets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from olora_ray.data.custom.choices import letter_of
from olora_ray.data.custom.entries import Reading
from olora_ray.data.metrics import normalise
from olora_ray.data.readers.files import read_table
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Nested, Table, find_column
from olora_ray.data.tasks import Row, Task
from olora_ray.studies.lookup import TrainedRun
from olora_ray.utils.errors import InputError, choose, quote

PREDICTION = "prediction"
_TEXT_COLUMNS = ("sentence", "text")
_NO_LABEL = ("-1", "-")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Questions:
    """The rows to answer, with the text, task and label of each."""

    table: Table
    rows: list[Row]
    """Each row's text and turns, with no label."""
    tasks: list[str]
    answers: list[list[str]]
    """The right answers to each row. The list is empty where the file gives none that counts."""


def read_questions(
    path: Path, run: TrainedRun, task: str | None, columns: Sequence[str]
) -> Questions:
    """Read a file of rows as each task's own files were read, unless `columns` names the text.

    Args:
        task: the task of every row. By default the file's `task` column says.
    """
    known = [name for own in run.tasks.values() for name in (*own.text_columns, own.label_column)]
    table = read_table(path, Header([*columns, *known, *_TEXT_COLUMNS, "task"]))
    if taken := _named(table, PREDICTION):
        raise InputError(f"{path} already has a column {quote(taken)}. Rename or remove it.")
    names = _tasks(table, run, task, path)
    sources = {name: _text_columns(table, run.tasks[name], columns, path) for name in set(names)}
    readings = {name: _reading(table, run.tasks[name], text) for name, text in sources.items()}
    options = {n: [normalise(o, own.unicode) for o in own.options] for n, own in run.tasks.items()}
    rows, answers, strays = [], [], []
    for index, (row, name) in enumerate(zip(table, names, strict=True)):
        own = run.tasks[name]
        read = list(sources[name].values())
        try:
            entry = readings[name].entry(row)
        except ValueError as error:
            raise InputError(f"{table.at(index)}: {error}.") from None
        if not any(entry.fields):
            raise InputError(f"{table.at(index)}: its {quote(read[0])} is empty.")
        if own.text_columns or any(isinstance(row[column], Nested) for column in read):
            text = entry.text
        else:  # A benchmark's text is not cleaned.
            text = readings[name].joined(tuple(row[column] for column in read))
        rows.append(Row(index, text, label="", turns=entry.turns))
        given = entry.answers
        if entry.choices:
            given = [letter_of(a, entry.choices, own.choice_answers) or a for a in given]
        labels = [own.label_of(value) or value for value in given]
        if own.options:  # By custom, these mark a row that has no label.
            labels = [a for a in labels if a not in _NO_LABEL or a in own.options]
        answers.append(labels)
        for label in labels[:1] if own.options else ():
            if normalise(label, own.unicode) not in ("", *options[name]):
                where = f"{table.unit} {table.places[index]}"
                strays.append(f"{where} has {quote(label)}, but {name} has {quote(own.options)}")
    if strays:
        log.warning(
            "%s gets no accuracy, since %d of its labels are none of their task's: %s.",
            *(path, len(strays), strays[0]),
        )
        answers = [[] for _ in answers]
    return Questions(table, rows, names, answers)


def _reading(table: Table, task: Task, text: dict[str, str]) -> Reading:
    label = _named(table, task.label_column.casefold()) or _named(table, "label")
    return Reading.of(task, table, text, label)


def _text_columns(table: Table, task: Task, given: Sequence[str], path: Path) -> dict[str, str]:
    """Find the file's column for each name that the prompt shows."""
    own = task.text_columns
    if len(own) > 1 and len(given) not in (0, len(own)):
        raise InputError(
            f"--column is given {len(given)} time(s), but the text of {task.name} has "
            f"{len(own)} columns: {', '.join(own)}."
        )
    if given or len(own) > 1 or (own and _named(table, own[0].casefold())):
        found = [find_column(table, name, str(path)) for name in given or own]
        by_name = {column.casefold(): column for column in found}
        if own and by_name.keys() == set(map(str.casefold, own)):
            found = [by_name[name.casefold()] for name in own]
        return dict(zip(own if len(own) == len(found) else given, found, strict=True))
    return {"text": _usual_column(table, path)}


def _named(table: Table, name: str) -> str | None:
    return next((column for column in table[0] if column.casefold() == name), None)


def _usual_column(table: Table, path: Path) -> str:
    found = [column for name in _TEXT_COLUMNS if (column := _named(table, name))]
    if len(found) != 1:
        raise InputError(
            f"{path} must have one column named {' or '.join(_TEXT_COLUMNS)}, but its header "
            f"names {quote(list(table[0]))}.\nName the column with --column NAME."
        )
    return found[0]


def _tasks(table: Table, run: TrainedRun, given: str | None, path: Path) -> list[str]:
    if given is not None:
        return [choose(given, run.tasks, "task", "--task")] * len(table)
    if column := _named(table, "task"):
        return [
            choose(row[column].strip(), run.tasks, "task", table.at(index))
            for index, row in enumerate(table)
        ]
    if len(run.learned) > 1:
        raise InputError(
            f"{path} has no task column, and each task has a prompt of its own.\n"
            f"Add that column, or pass --task with one of: {', '.join(run.learned)}."
        )
    return run.learned * len(table)
