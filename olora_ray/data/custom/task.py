"""The user's own tasks: a few lines of YAML, or just a folder with `train.csv`."""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from olora_ray.data.ascii_metrics import can_score
from olora_ray.data.custom import doubts
from olora_ray.data.custom.task_file import TaskFile
from olora_ray.data.readers.files import SUFFIXES, read_table, reading, table_of
from olora_ray.data.readers.nested import answers_in, exchange_in, text_in, tidy
from olora_ray.data.readers.table import Table, find_column
from olora_ray.data.tasks import Part, Row, Task, check_labels
from olora_ray.plugins.registry import METRICS
from olora_ray.utils.errors import InputError, choose, quote, suggest
from olora_ray.utils.yaml_files import read_mapping, validate

MAX_LABELS = 1000

log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A row as it was read: the text of each text column, and its answers as they are written."""

    texts: tuple[str, ...]
    answers: list[str]


class OwnTask:
    """A user's task, defined by `<folder>/<name>.yaml`, `<folder>/<name>/train.csv`, or both."""

    def __init__(self, folder: Path, name: str, file: Path | None, published: bool = False) -> None:
        self._folder, self._name, self._published = folder, name, published
        self._file = file or folder / f"{name}.yaml"
        content = read_mapping(file, as_text=True) if file else {}  # A label `01` is not 1.
        self._given = validate(TaskFile, content, str(self._file))

    @property
    def has_test(self) -> bool:
        return self._place("test") is not None

    @cached_property
    def task(self) -> Task:
        keys = self._keys
        options = tuple(dict.fromkeys(self._labels.values()))
        passage = self._passage() if len(keys.text) > 1 else None
        instruction = keys.instruction.strip()
        metric = choose(keys.metric, METRICS, "metric", str(self._file))
        if not options and "metric" not in keys.model_fields_set:
            log.warning(
                "warning: %s has free-text answers, and exact match gives a close one no credit. "
                "To change or confirm that, write `metric: rouge_l`, f1 or exact in %s.",
                *(self._name, self._file),
            )
        return Task(
            self._name, keys.family, instruction, options, keys.list_labels, passage,
            metric=metric, text_columns=keys.text, label_column=keys.label,
            cells=tuple(self._labels.items()), frame=keys.frame(), unicode=self._unicode(options),
        )  # fmt: skip

    def rows(self, part: Part) -> list[Row]:
        table = self._train if part == "train" else self._read("test")
        entries = self._train_entries if part == "train" else self._entries(table)
        rows, empty = [], []
        for index, (texts, answers) in enumerate(entries):
            if not answers:
                empty.append(str(table.places[index]))
                continue
            labels = [self._label(answer, table, index) for answer in answers]
            text = text_of(dict(zip(self._keys.text, texts, strict=True)))
            rows.append(Row(index, text, labels[0], tuple(labels[1:])))
        if not rows:
            raise InputError(f"{table.where}: no instance has an output.")
        if empty:
            count = f"{len(empty)}, the first of them number {empty[0]}"
            log.warning(
                "warning: %s: instances with no output are left out: %s.", table.where, count
            )
        if not self._labels:
            doubts.warn_of_lists_as_text(table.where, [row.label for row in rows])
        return rows

    def _label(self, answer: str, table: Table, index: int) -> str:
        if (label := self.task.label_of(answer)) is None:
            known = f"in {self._file}" if self._keys.labels else "in the training rows"
            raise InputError(
                f"{table.at(index)}: label {quote(answer)} is not among those {known}.\n"
                f"{suggest(answer, self._labels)} Or list it under labels in {self._file.name}."
            )
        return label

    @cached_property
    def _keys(self) -> TaskFile:
        """The keys of the task file, completed by what the training rows imply."""
        return self._given.completed(self._train, self._folder)

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The label that each value of the label column stands for. Test rows add none."""
        if self._keys.answers == "text":
            return {}
        where = str(self._file)
        labels = {tidy(value): tidy(label) for value, label in self._keys.labels.items()}
        if not labels:
            where, found = self._train.where, {a for e in self._train_entries for a in e.answers}
            labels = {value: value for value in sorted(found)}
        if not 2 <= (count := len(set(labels.values()))) <= MAX_LABELS:
            raise InputError(
                f"{where}: a task has 2 to {MAX_LABELS:,} different labels, not {count:,}.\n"
                f"If the answers are free text, write `answers: text` in {self._file}."
            )
        if not self._keys.labels:
            firsts = [next(iter(entry.answers), "") for entry in self._train_entries]
            doubts.warn_of_stray_labels(self._train, firsts, self._keys.label)
        advice = f"Give them names in {self._file}, as in `labels: {{Yes: yes, YES: yes, No: no}}`."
        options = tuple(dict.fromkeys(labels.values()))
        check_labels(options, where, advice, unicode=self._unicode(options))
        return labels

    def _unicode(self, options: tuple[str, ...]) -> bool:
        answers = options or (answer for entry in self._train_entries for answer in entry.answers)
        return not (self._published or self._keys.scorer == "ascii" or can_score(answers))

    def _passage(self) -> str:
        """Return the pattern of the column that is shortened first: by default, the longest."""
        columns, entries = self._keys.text, self._train_entries
        sizes = {c: sum(len(entry.texts[n]) for entry in entries) for n, c in enumerate(columns)}
        name = self._keys.passage or max(columns, key=sizes.__getitem__)
        following = columns[columns.index(name) + 1 :]
        end = rf"\n{re.escape(following[0])}: " if following else ""
        return rf"(?:^|\n){re.escape(name)}: (.*){end}"

    @cached_property
    def _train(self) -> Table:
        return self._read("train")

    @cached_property
    def _train_entries(self) -> list[Entry]:
        return list(self._entries(self._train))

    def _read(self, part: Part) -> Table:
        keys, place = self._given, self._place(part)
        if place is None:
            raise InputError(
                f"{self._file}: task {self._name} has no {part} rows.\n"
                f"Write `{part}: FILE` there, or save them as {self._name}/{part}.csv."
            )
        if isinstance(place, Path):
            return read_table(place, keys.header())
        where, local = f"{self._file}: split {place} of {keys.dataset}", self._folder / keys.dataset
        with reading(f"{where} cannot be loaded") as datasets:
            name, revision = str(local) if local.is_dir() else keys.dataset, keys.revision or None
            dataset = datasets.load_dataset(
                name, keys.config or None, split=place, revision=revision
            )
            return table_of(dataset, where)

    def _entries(self, table: Table) -> Iterator[Entry]:
        keys = self._keys
        try:
            *texts, label = (find_column(table, n, table.where) for n in (*keys.text, keys.label))
        except InputError as error:
            raise InputError(
                f"{error}\nKeys text and label of {self._file} choose columns. For a file with no "
                "header, `columns: [label, text]` there names them."
            ) from None
        for index, row in enumerate(table):
            try:
                entry = entry_of(row, texts, label)
            except ValueError as error:
                raise InputError(f"{table.at(index)}: {error}.") from None
            # SuperNI itself has a few instances with no answer. `rows` passes over them.
            if not ((entry.answers or table.definition is not None) and any(entry.texts)):
                empty = keys.label if any(entry.texts) else keys.text[0]
                problem = "has no question and answer" if texts == [label] else "is empty"
                raise InputError(f"{table.at(index)}: column {quote(empty)} {problem}.")
            yield entry

    def _place(self, part: Part) -> Path | str | None:
        """Return where a part's rows are: a file, the name of a dataset's split, or None."""
        given: str = getattr(self._given, part)
        if self._given.dataset:
            return given or ("train" if part == "train" else None)
        if given:
            return self._folder / Path(given).expanduser()
        found = part_files(self._folder / self._name, part)
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} both hold {part} rows. Keep only one.")
        return found[0] if found else None


def entry_of(row: Mapping[str, str], texts: list[str], label: str | None) -> Entry:
    """Read a row from its text and label columns. If they are one column, that holds a chat.

    Raises `ValueError` with the cause.
    """
    if texts == [label]:
        text, answer = exchange_in(row[texts[0]])
        return Entry((text,), [answer] if answer else [])
    return Entry(tuple(text_in(row[c]) for c in texts), answers_in(row[label]) if label else [])


def text_of(fields: Mapping[str, str]) -> str:
    """Return a row's text, given the value of each text column."""
    if len(fields) == 1:
        return next(iter(fields.values()))
    return "\n".join(f"{column}: {value}" for column, value in fields.items())


def part_files(folder: Path, part: Part) -> list[Path]:
    """Find the files in `folder` that could hold a part, such as `train.csv`."""
    names = {f"{part}{suffix}" for suffix in SUFFIXES}
    return sorted(path for path in folder.glob("*") if path.name.lower() in names)
