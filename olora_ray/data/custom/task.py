"""The user's own tasks: a few lines of YAML, or just a folder with `train.csv`."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from olora_ray.data.ascii_metrics import can_score
from olora_ray.data.custom import answers, doubts
from olora_ray.data.custom.choices import fitting_notations, letter_of
from olora_ray.data.custom.contents import Contents
from olora_ray.data.custom.entries import Entry
from olora_ray.data.custom.layouts import is_long_sequence
from olora_ray.data.custom.task_file import TaskFile, as_yaml
from olora_ray.data.metrics import normalise
from olora_ray.data.overlap import Overlap
from olora_ray.data.readers.nested import tidy
from olora_ray.data.readers.table import Nested, find_column
from olora_ray.data.tasks import NOTHING, Part, Row, Task, check_labels
from olora_ray.plugins.registry import METRICS
from olora_ray.utils.errors import InputError, choose, quote, suggest
from olora_ray.utils.yaml_files import read_mapping, validate

MAX_LABELS = 1000
_QUESTIONS = ("question", "query", "prompt", "instruction", "goal", "problem", "claim")
"""The columns that say what is asked, and so are never cut."""
_NOTATIONS = {"text": "a choice's text", "from0": "0 is A", "from1": "1 is A"}

log = logging.getLogger(__name__)


class OwnTask:
    """A user's task, defined by `<folder>/<name>.yaml`, `<folder>/<name>/train.csv`, or both."""

    def __init__(self, folder: Path, name: str, file: Path | None, published: bool = False) -> None:
        """Read the task file. The rows are read when they are needed.

        Args:
            published: it is one of SAPT's tasks, which keep their scorer and their split.
        """
        self._folder, self._name, self._published = folder, name, published
        self._file = file or folder / f"{name}.yaml"
        content = read_mapping(file, as_text=True) if file else {}  # A label `01` is not 1.
        self._given = validate(TaskFile, content, str(self._file))
        self._contents = Contents(folder, name, self._file, self._given)
        self._is_read_as_stored = False

    @property
    def has_test(self) -> bool:
        return self._contents.places.has("test")

    @property
    def is_own(self) -> bool:
        """False for a task of a published benchmark, and for one that is read as it once was."""
        return not (self._published or self._is_read_as_stored)

    @property
    def overlap(self) -> Overlap:
        return "keep" if self._published and self._given.overlap == "auto" else self._given.overlap

    @cached_property
    def task(self) -> Task:
        labels = self._labels()
        options = tuple(dict.fromkeys(labels.values()))
        unicode = self._needs_unicode(options)
        advice = (
            f"Rename them in {self._file}, or merge them:\n\n  labels: {_merged(labels, unicode)}"
        )
        check_labels(options, self._source_of_labels, advice, unicode=unicode)
        return replace(
            self._contents.outline,
            options=options,
            cells=tuple(labels.items()),
            unicode=unicode,
            passage=self._pattern(self._passage_column),
            metric=self._metric(),
            choice_answers=self._notation(),
            cut=self._cut(),
            by_turns=self._has_turns() and self._given.turns == "apart",
            accepts_lost_text=self._given.lost_text == "accept",
        )

    def read_as(self, trained: Task) -> None:
        """Read the rows as a stored task did, which had only its text and label columns.

        The task file still says where the rows are, and may choose another metric.
        """
        given = self._given.model_fields_set
        keys = {
            "text": trained.text_columns, "label": trained.label_column, "overlap": "keep",
            "answers": "labels" if trained.cells else "text", "labels": dict(trained.cells),
            "missing": self._given.missing, "choices": (), "system": (), "tools": (), "history": (),
            "quotes": "paired",
        }  # fmt: skip
        self._given = self._given.model_copy(update=keys)
        self._contents = Contents(self._folder, self._name, self._file, self._given, trained)
        self._is_read_as_stored = True
        metric = self._metric() if "metric" in given else trained.metric
        self.task = replace(trained, metric=metric, unicode=self._given.scorer == "unicode")

    def rows(self, part: Part) -> list[Row]:
        task, table, rows = self.task, self._contents.table(part), []
        for index, entry in self._contents.answered(part).items():
            try:
                first, *others = (self._label(task, answer, entry) for answer in entry.answers)
            except ValueError as error:
                raise InputError(f"{table.at(index)}: {error}") from None
            rows.append(Row(index, entry.text, first, tuple(others), entry.turns))
        if unlabelled := self._contents.entries(part).keys() - {row.id for row in rows}:
            log.warning(
                "%s: left out %d of %d %s rows, for lack of an answer. The first is %s.",
                *(self._name, len(unlabelled), len(unlabelled) + len(rows), part),
                table.at(min(unlabelled)),
            )
        return rows

    def _label(self, task: Task, answer: str, entry: Entry) -> str:
        """Return the label that an answer stands for. Raises `ValueError`."""
        if entry.choices:
            if letter := letter_of(answer, entry.choices, task.choice_answers):
                return letter
            raise ValueError(
                f"the answer {quote(answer)} names none of its {len(entry.choices)} choices, under "
                f"`choice_answers: {task.choice_answers}`.\nCorrect it, or set that key in "
                f"{self._file} to letter, text, from0 or from1. If they are no choices, write "
                f"there `ignore: {as_yaml(task.choice_columns)}`."
            )
        if (label := task.label_of(answer)) is None:
            known = f"in {self._file}" if self._given.labels else "in the training rows"
            raise ValueError(
                f"label {quote(answer)} is not among those {known}.\n"
                f"{suggest(answer, dict(task.cells))} Or list it under labels in "
                f"{self._file.name}. There, `missing: {as_yaml([answer])}` leaves such rows out, "
                "and `answers: text` makes all answers free text."
            )
        return label

    @property
    def _source_of_labels(self) -> str:
        return str(self._file) if self._given.labels else self._contents.table("train").where

    @cached_property
    def _is_free_text(self) -> bool:
        keys, table = self._contents.keys, self._contents.table("train")
        if keys.choices or keys.labels or "answers" in keys.model_fields_set:
            return keys.answers == "text" and not keys.choices
        if answers.are_prose(self._contents.firsts):
            return True
        label = find_column(table, keys.label, table.where)
        return any(isinstance(row[label], Nested) for row in table)

    def _labels(self) -> dict[str, str]:
        """Return the label that each value of the label column stands for. Test rows add none."""
        entries = self._contents.answered("train").values()
        if self._contents.keys.choices:
            letters = {choice.letter for entry in entries for choice in entry.choices}
            return {letter: letter for letter in sorted(letters)}
        labels = {tidy(value): tidy(label) for value, label in self._given.labels.items()}
        if not (labels or self._published):
            doubts.check_answers(self._contents, are_labels=not self._is_free_text)
        if self._is_free_text:
            return {}
        labels = labels or {a: a for a in sorted({a for entry in entries for a in entry.answers})}
        if not 2 <= (count := len(set(labels.values()))) <= MAX_LABELS:
            raise InputError(
                f"{self._source_of_labels}: a task has 2 to {MAX_LABELS:,} different labels, not "
                f"{count:,}.\nIf the answers are free text, write `answers: text` in {self._file}."
            )
        return labels

    def _metric(self) -> str:
        if "metric" in self._given.model_fields_set:
            return choose(self._given.metric, METRICS, "metric", str(self._file))
        firsts = self._contents.firsts
        is_superni = self._contents.table("train").definition is not None
        if is_superni and self._published:
            return "exact" if self._given.labels or is_long_sequence(self._folder) else "rouge_l"
        if not self._is_free_text or answers.are_few(firsts):
            return "exact"
        return "rouge_l" if is_superni or answers.are_long(firsts) else "exact"

    def _needs_unicode(self, options: tuple[str, ...]) -> bool:
        """Tell whether the ASCII scorers would misjudge an answer. If not, stored scores stand."""
        if self._published or self._given.scorer != "auto":
            return self._given.scorer == "unicode"
        if options:
            return not can_score(options)
        entries = list(self._contents.answered("train").values())
        with suppress(InputError):  # A command that scores the test rows reports it.
            entries += self._contents.answered("test").values()
        return not can_score(answer for entry in entries for answer in entry.answers)

    def _notation(self) -> str:
        """Return how the label column names the right choice."""
        if not self._contents.keys.choices:
            return ""
        if self._given.choice_answers != "auto":
            return self._given.choice_answers
        entries = self._contents.answered("train").values()
        fitting = fitting_notations([(a, e.choices) for e in entries for a in e.answers])
        if len(fitting) > 1:
            offers = " or ".join(f"`choice_answers: {n}` ({_NOTATIONS[n]})" for n in fitting)
            raise InputError(
                f"{self._source_of_labels}: answers such as {quote(self._contents.firsts[0])} can "
                f"name a choice in more than one way.\nWrite in {self._file} {offers}."
            )
        return fitting[0]

    def _has_turns(self) -> bool:
        return any(entry.turns for entry in self._contents.answered("train").values())

    @cached_property
    def _passage_column(self) -> str | None:
        """The column that rows may share: by default, the longest. None if it is the whole text."""
        keys = self._contents.keys
        if keys.turn_columns or (len(keys.text) == 1 and not keys.choices):
            return None
        # A column that never changes, like one instruction for all rows, tells no rows apart.
        varying = [name for name, own in self._fields.items() if len(set(own)) > 1]
        if keys.choices and not varying:
            return None
        return keys.passage or self._longest(varying or keys.text)

    def _cut(self) -> str:
        """Return the pattern of what a long row loses, where its passage holds the question."""
        keys = self._contents.keys
        if self._published or keys.lost_text == "accept" or keys.passage:
            return ""
        others = [name for name in keys.text if name.casefold() not in _QUESTIONS]
        is_one_question = len(keys.text) == 1 and (keys.choices or keys.label in keys.text)
        if is_one_question or keys.turn_columns or self._has_turns() or not others:
            return NOTHING
        if len(keys.text) == 1 or self._passage_column in others:
            return ""
        return self._pattern(self._longest(others)) or ""

    @cached_property
    def _fields(self) -> dict[str, list[str]]:
        """The text of each text column in the training rows."""
        names, entries = self._contents.keys.text, self._contents.answered("train").values()
        return {name: [entry.fields[n] for entry in entries] for n, name in enumerate(names)}

    def _longest(self, columns: Sequence[str]) -> str:
        return max(columns, key=lambda name: sum(map(len, self._fields[name])))

    def _pattern(self, column: str | None) -> str | None:
        """Return a regular expression whose group finds a column in a row's text."""
        if column is None:
            return None
        keys = self._contents.keys
        start = rf"(?:^|\n){re.escape(column)}: " if len(keys.text) > 1 else ""
        if following := keys.text[keys.text.index(column) + 1 :]:
            return rf"{start}(.*)\n{re.escape(following[0])}: "
        return rf"{start}(.*)\nA\. " if keys.choices else rf"{start}(.*)"


def _merged(labels: dict[str, str], unicode: bool) -> str:
    """Write a mapping for `labels` that gives one spelling to the labels that score alike."""
    first = {normalise(label, unicode): label for label in reversed(labels.values())}
    pairs = ((value, first[normalise(label, unicode)]) for value, label in labels.items())
    return f"{{{', '.join(f'{as_yaml(value)}: {as_yaml(label)}' for value, label in pairs)}}}"
