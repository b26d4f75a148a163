"""A user's file of new rows, each with the task whose prompt it gets."""

from dataclasses import dataclass
from pathlib import Path

from olora_ray.data.files import Table, find_column, read_table
from olora_ray.errors import InputError, choose, quote
from olora_ray.trained.lookup import TrainedRun

PREDICTION = "prediction"
_TEXT_COLUMNS = ("sentence", "text")


@dataclass(frozen=True)
class Questions:
    """The rows to answer, with the text, task and label of each."""

    table: Table
    texts: list[str]
    tasks: list[str]
    labels: list[str]
    """Empty texts where the file gives none."""


def read_questions(path: Path, run: TrainedRun, task: str | None, column: str | None) -> Questions:
    table = read_table(path)
    if taken := _named(table, PREDICTION):
        raise InputError(f"{path} already has a column {quote(taken)}. Rename or remove it.")
    column = _text_column(table, column, path)
    texts = [row[column] for row in table]
    for number, text in enumerate(texts, 1):
        if not text.strip():
            raise InputError(f"{path}, row {number}: its {quote(column)} is empty.")
    label = _named(table, "label")
    labels = [row[label] if label else "" for row in table]
    return Questions(table, texts, _tasks(table, run, task, path), labels)


def _named(table: Table, name: str) -> str | None:
    return next((column for column in table[0] if column.casefold() == name), None)


def _text_column(table: Table, given: str | None, path: Path) -> str:
    if given is not None:
        return find_column(table, given, str(path))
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
