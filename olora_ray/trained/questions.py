"""A user's file of new rows, each with the task whose prompt it gets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from olora_ray.data.catalogue import Task
from olora_ray.data.files import Table, find_column, read_table
from olora_ray.data.own import text_of, tidy
from olora_ray.errors import InputError, choose, quote
from olora_ray.matching import matches, normalise
from olora_ray.trained.lookup import TrainedRun

PREDICTION = "prediction"
_TEXT_COLUMNS = ("sentence", "text")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Questions:
    """The rows to answer, with the text, task and label of each."""

    table: Table
    texts: list[str]
    tasks: list[str]
    labels: list[str]
    """Empty texts where the file gives none."""


def read_questions(
    path: Path, run: TrainedRun, task: str | None, columns: Sequence[str]
) -> Questions:
    """Each row is read as its task's own files were, unless `columns` names other ones."""
    table = read_table(path)
    if taken := _named(table, PREDICTION):
        raise InputError(f"{path} already has a column {quote(taken)}. Rename or remove it.")
    names = _tasks(table, run, task, path)
    sources = {name: _text_columns(table, run.tasks[name], columns, path) for name in set(names)}
    answers = {name: _named(table, run.tasks[name].label_column.casefold()) for name in sources}
    texts, labels, strays = [], [], []
    for number, (row, name) in enumerate(zip(table, names, strict=True), 1):
        own = run.tasks[name]
        clean = tidy if own.text_columns else str  # The benchmark's text is taken as it is.
        cells = {shown: clean(row[column]) for shown, column in sources[name].items()}
        if not any(map(str.strip, cells.values())):
            empty = next(iter(sources[name].values()))
            raise InputError(f"{path}, row {number}: its {quote(empty)} is empty.")
        texts.append(text_of(cells))
        column = answers[name] or _named(table, "label")
        cell = tidy(row[column]) if column else ""
        labels.append(label := cell and (own.label_of(cell) or cell))
        if normalise(label) and own.options and not any(matches(label, o) for o in own.options):
            strays.append(f"row {number} has {quote(cell)}, but {name} has {quote(own.options)}")
    if strays:
        log.warning(
            "warning: %s: %d labels are none of their task's, and count as wrong: %s.",
            *(path, len(strays), strays[0]),
        )
    return Questions(table, texts, names, labels)


def _text_columns(table: Table, task: Task, given: Sequence[str], path: Path) -> dict[str, str]:
    """The file's column for each name that the prompt shows."""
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
            f"{path} must have one column named {' or '.join(_TEXT_COLUMNS)}, but its first row "
            f"names {quote(list(table[0]))}.\nPut the header first, or pass --column NAME."
        )
    return found[0]


def _tasks(table: Table, run: TrainedRun, given: str | None, path: Path) -> list[str]:
    if given is not None:
        return [choose(given, run.tasks, "task", "--task")] * len(table)
    if column := _named(table, "task"):
        return [
            choose(row[column].strip(), run.tasks, "task", f"{path}, row {number}")
            for number, row in enumerate(table, 1)
        ]
    if len(run.learned) > 1:
        raise InputError(
            f"{path} has no task column, and each task has a prompt of its own.\n"
            f"Add that column, or pass --task with one of: {', '.join(run.learned)}."
        )
    return run.learned * len(table)
