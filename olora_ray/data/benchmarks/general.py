"""Tasks of general ability: Alpaca's instructions to learn first, and MMLU to watch."""

import json
from functools import cache
from pathlib import Path

from olora_ray.data.base import Source
from olora_ray.data.readers.files import SUFFIXES, read_table, reading, table_of
from olora_ray.data.readers.packed import format_of
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Table, find_column
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.errors import InputError, quote

_LETTERS = ("A", "B", "C", "D")
_TASKS = {
    "alpaca": Task("alpaca", "", named=False),
    "mmlu": Task(
        "mmlu", "", options=_LETTERS, lists_options=False, passage=r"\n\n(.*)\nA\. ", named=False
    ),
}
# The dataset, its configuration and its split.
_HUB = {"alpaca": ("tatsu-lab/alpaca", None, "train"), "mmlu": ("cais/mmlu", "all", "test")}


class General(Source):
    """Alpaca and MMLU, from the Hub or from files in `folder` whose names start with theirs."""

    name = "general"

    def __init__(self, folder: Path | None = None) -> None:
        if folder and not folder.is_dir():
            raise InputError(f"--general: {folder} is not a folder.")
        self._folder = folder
        self._table = cache(self._read)

    def task_names(self) -> list[str]:
        return list(_TASKS)

    def has_test(self, task: str) -> bool:
        return task == "mmlu"

    def task(self, name: str) -> Task:
        return _TASKS[name]

    def rows(self, task: str, part: Part) -> list[Row]:
        if (part == "test") != self.has_test(task):
            raise InputError(f"{task} has no {part} rows: learn alpaca first, and watch mmlu.")
        where, table = self._table(task)
        return _questions(table, where) if task == "mmlu" else _instructions(table, where)

    def subjects(self, task: str) -> list[str]:
        where, table = self._table(task)
        return _column(table, "subject", where)

    def _read(self, task: str) -> tuple[str, Table]:
        if self._folder is None:
            name, config, split = _HUB[task]
            advice = f"Without the Hub, give --general DIR, a folder with a file like {task}.jsonl."
            with reading(f"dataset {name} cannot be loaded", advice) as datasets:
                return name, table_of(datasets.load_dataset(name, config, split=split), name)
        paths = sorted(self._folder.iterdir())
        own = [p for p in paths if p.name.lower().startswith(task) and format_of(p) in SUFFIXES]
        if len(own) != 1:
            raise InputError(
                f"--general: {self._folder} has {len(own)} files of rows whose names start with "
                f"{task}. It must have one, such as {task}.jsonl."
            )
        return str(own[0]), read_table(own[0], Header(("subject", "input", "output", "answer")))


def _instructions(table: Table, where: str) -> list[Row]:
    """Read Alpaca's rows, and skip the few that have no output."""
    columns = (_column(table, name, where) for name in ("instruction", "input", "output"))
    rows = [
        Row(index, f"{instruction}\n{given}".strip(), output)
        for index, (instruction, given, output) in enumerate(zip(*columns, strict=True))
        if output
    ]
    if not rows:
        raise InputError(f"{where}: column output is empty in every row.")
    return rows


def _questions(table: Table, where: str) -> list[Row]:
    """Read MMLU from the Hub's columns, or from a prompt in `input` and a letter in `output`."""
    find_column(table, "subject", where)
    if "question" in map(str.casefold, table[0]):
        columns = (_column(table, name, where) for name in ("subject", "question", "choices"))
        parts = zip(*columns, strict=True)
        texts = [
            _question(subject, question, choices, table.at(index))
            for index, (subject, question, choices) in enumerate(parts)
        ]
        answers = _column(table, "answer", where)
    else:
        texts = [text.removesuffix("Answer:").strip() for text in _column(table, "input", where)]
        answers = _column(table, "output", where)
    letters = {key: letter for n, letter in enumerate(_LETTERS) for key in (letter, str(n))}
    for index, answer in enumerate(answers):
        if answer.upper() not in letters:
            raise InputError(
                f"{table.at(index)}: the answer is {quote(answer)}, not A to D or 0 to 3."
            )
    pairs = enumerate(zip(texts, answers, strict=True))
    return [Row(index, text, letters[answer.upper()]) for index, (text, answer) in pairs]


def _question(subject: str, question: str, choices: str, where: str) -> str:
    try:
        listed = json.loads(choices)
    except (ValueError, RecursionError):
        listed = None
    if not isinstance(listed, list) or len(listed) != len(_LETTERS):
        raise InputError(f"{where}: choices must be a JSON list of four, not {quote(choices)}.")
    lines = [f"{letter}. {choice}" for letter, choice in zip(_LETTERS, listed, strict=True)]
    topic = subject.replace("_", " ")
    start = f"The following are multiple choice questions (with answers) about {topic}.\n"
    return "\n".join([start, question, *lines])


def _column(table: Table, name: str, where: str) -> list[str]:
    column = find_column(table, name, where)
    return [row[column].strip() for row in table]
