"""The user's own tasks: a few lines of YAML, or just a folder with `train.csv`."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from olora_ray.data.catalogue import Part, Row, Task, check_labels
from olora_ray.data.files import SUFFIXES, Table, cells, filled, find_column, read_table, reading
from olora_ray.errors import InputError, choose, quote, suggest
from olora_ray.matching import normalise
from olora_ray.registry import METRICS
from olora_ray.yaml_files import Strict, read_mapping, validate

MAX_LABELS = 1000

log = logging.getLogger(__name__)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _named(labels: object) -> object:
    if isinstance(labels, list) and all(isinstance(label, str) for label in labels):
        return {label: label for label in labels}
    if not isinstance(labels, dict):
        raise ValueError(
            "it must be a list such as [bad, good], or pairs such as {0: bad, 1: good}"
        )
    return labels


class TaskFile(Strict):
    """The keys of a task's YAML file. docs/data.md explains each."""

    dataset: str = ""
    config: str = ""
    revision: str = ""
    train: str = ""
    test: str = ""
    text: Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)] = ("text",)
    passage: str = ""
    label: str = "label"
    labels: Annotated[dict[str, str], BeforeValidator(_named)] = Field(default_factory=dict)
    answers: Literal["labels", "text"] = "labels"
    instruction: str = ""
    family: str = "custom"
    list_labels: bool = True
    metric: str = "exact"

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.config or self.revision) and not self.dataset:
            raise ValueError("config and revision have no effect without dataset")
        if self.labels and self.answers == "text":
            raise ValueError("labels has no effect with `answers: text`")
        if self.label.casefold() in map(str.casefold, self.text):
            raise ValueError(f"column {quote(self.label)} cannot be both text and label")
        if self.passage and self.passage not in self.text:
            raise ValueError(f"passage must be one of the text columns: {', '.join(self.text)}")
        return self


class OwnTask:
    """`<folder>/<name>.yaml`, `<folder>/<name>/train.csv`, or both."""

    def __init__(self, folder: Path, name: str, file: Path | None) -> None:
        self._folder, self._name = folder, name
        self._file = file or folder / f"{name}.yaml"
        content = read_mapping(file, as_text=True) if file else {}  # A label `01` stays so.
        self._keys = validate(TaskFile, content, str(self._file))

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
        return Task(
            self._name, keys.family, instruction, options, keys.list_labels, passage,
            metric=metric, text_columns=keys.text, label_column=keys.label,
            cells=tuple(self._labels.items()),
        )  # fmt: skip

    def rows(self, part: Part) -> list[Row]:
        where, table = self._train if part == "train" else self._read("test")
        rows = []
        for index, row in enumerate(table):
            answer = row[self._keys.label]
            if (label := self.task.label_of(answer)) is None:
                known = f"in {self._file}" if self._keys.labels else "in the training rows"
                raise InputError(
                    f"{where}, row {index + 1}: label {quote(answer)} is not among those {known}.\n"
                    f"{suggest(answer, self._labels)} Or list it under labels in {self._file.name}."
                )
            rows.append(Row(index, text_of({name: row[name] for name in self._keys.text}), label))
        if not self._labels and self._keys.metric == "exact":
            _warn_of_blurred_answers(where, (row.label for row in rows))
        return rows

    @cached_property
    def _labels(self) -> dict[str, str]:
        """The label that each cell stands for. Test rows have no say in it."""
        if self._keys.answers == "text":
            return {}
        where = str(self._file)
        labels = {tidy(cell): tidy(label) for cell, label in self._keys.labels.items()}
        if not labels:
            where, table = self._train
            labels = {cell: cell for cell in sorted({row[self._keys.label] for row in table})}
        if not 2 <= (count := len(set(labels.values()))) <= MAX_LABELS:
            raise InputError(
                f"{where}: a task has 2 to {MAX_LABELS:,} different labels, not {count:,}.\n"
                f"If the answers are free text, write `answers: text` in {self._file}."
            )
        advice = f"Give them names in {self._file}, as in `labels: {{+1: good, -1: bad}}`."
        check_labels(list(dict.fromkeys(labels.values())), where, advice)
        return labels

    def _passage(self) -> str:
        """The pattern of the column that is shortened first: by default, the longest."""
        columns, (_, table) = self._keys.text, self._train
        name = self._keys.passage or max(columns, key=lambda c: sum(len(row[c]) for row in table))
        following = columns[columns.index(name) + 1 :]
        end = rf"\n{re.escape(following[0])}: " if following else ""
        return rf"(?:^|\n){re.escape(name)}: (.*){end}"

    @cached_property
    def _train(self) -> tuple[str, Table]:
        return self._read("train")

    def _read(self, part: Part) -> tuple[str, Table]:
        """Where the rows are, and their text and label cells."""
        keys, place = self._keys, self._place(part)
        if place is None:
            raise InputError(
                f"{self._file}: task {self._name} has no {part} rows.\n"
                f"Write `{part}: FILE` there, or save them as {self._name}/{part}.csv."
            )
        if isinstance(place, Path):
            where, table = str(place), read_table(place)
        else:
            where = f"{self._file}: split {place} of {keys.dataset}"
            table = filled(self._from_hub(place, where), where)
        try:
            columns = {name: find_column(table, name, where) for name in (*keys.text, keys.label)}
        except InputError as error:
            raise InputError(
                f"{error}\nKeys text and label of {self._file} choose columns."
            ) from None
        table = [{name: tidy(row[column]) for name, column in columns.items()} for row in table]
        for number, row in enumerate(table, 1):
            if not row[keys.label] or not any(row[name] for name in keys.text):
                empty = keys.text[0] if row[keys.label] else keys.label
                raise InputError(f"{where}, row {number}: column {quote(empty)} is empty.")
        return where, table

    def _place(self, part: Part) -> Path | str | None:
        """A file, or the name of a split of the dataset."""
        given: str = getattr(self._keys, part)
        if self._keys.dataset:
            return given or ("train" if part == "train" else None)
        if given:
            return self._folder / Path(given).expanduser()
        found = part_files(self._folder / self._name, part)
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} both hold {part} rows. Keep only one.")
        return found[0] if found else None

    def _from_hub(self, split: str, where: str) -> Table:
        keys = self._keys
        local = self._folder / keys.dataset
        with reading(f"{where} cannot be loaded") as datasets:
            dataset = datasets.load_dataset(
                str(local) if local.is_dir() else keys.dataset,
                keys.config or None,
                split=split,
                revision=keys.revision or None,
            )
            return cells(dataset)


def text_of(cells: Mapping[str, str]) -> str:
    """A row's text, from its cells by column."""
    if len(cells) == 1:
        return next(iter(cells.values()))
    return "\n".join(f"{column}: {cell}" for column, cell in cells.items())


def part_files(folder: Path, part: Part) -> list[Path]:
    names = {f"{part}{suffix}" for suffix in SUFFIXES}
    return sorted(path for path in folder.glob("*") if path.name.lower() in names)


def tidy(cell: str) -> str:
    """The same text, whichever system saved it."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", cell)).strip()


def _warn_of_blurred_answers(where: str, answers: Iterable[str]) -> None:
    """Free text is scored without punctuation too, which is harmless only most of the time."""
    spellings: dict[str, str] = {}
    for answer in answers:
        plain, spelling = normalise(answer), " ".join(answer.lower().rstrip(".!?").split())
        if not plain:
            log.warning("warning: %s: %s is all punctuation: never right.", where, quote(answer))
            return
        if (other := spellings.setdefault(plain, spelling)) != spelling:
            log.warning(
                "warning: %s: scoring ignores punctuation, so %s counts as right for %s.",
                where,
                quote(other),
                quote(answer),
            )
            return
