"""The 15 tasks and six orders of the O-LoRA benchmark (Wang et al., 2023, arXiv 2310.14152)."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from olora_ray.data.ascii_metrics import can_score
from olora_ray.data.base import Source
from olora_ray.data.benchmarks.download import Download
from olora_ray.data.overlap import Overlap
from olora_ray.data.readers.files import read_table
from olora_ray.data.tasks import Part, Row, Task, check_labels
from olora_ray.utils.errors import InputError, quote, suggest
from olora_ray.utils.yaml_files import read_mapping

_FILE = read_mapping(Path(__file__).with_name("olora.yaml"))

INSTRUCTIONS: dict[str, str] = _FILE["instructions"]
BENCHMARK = {
    name: Task(name, instruction=INSTRUCTIONS[entry["family"]], **entry)
    for name, entry in _FILE["tasks"].items()
}
ORDERS: dict[int, tuple[str, ...]] = {n: tuple(tasks) for n, tasks in _FILE["orders"].items()}


class AuthorsTask:
    """A task in the O-LoRA authors' files: `<family>/<name>/{labels,train,test}.json`."""

    def __init__(self, family: str, name: str, path: Callable[[str], Path]) -> None:
        self._family, self._name, self._path = family, name, path
        self._published = name in BENCHMARK
        self.overlap: Overlap = "keep" if self._published else "auto"

    @property
    def has_test(self) -> bool:
        return self._path("test").exists()

    @cached_property
    def task(self) -> Task:
        path = self._path("labels")
        labels = _read_array(path)
        unicode = not (self._published or can_score(map(str, labels)))
        check_labels(labels, str(path), unicode=unicode)
        added = Task(self._name, self._family, INSTRUCTIONS.get(self._family, ""), unicode=unicode)
        return replace(BENCHMARK.get(self._name, added), options=tuple(labels))

    def read_as(self, trained: Task) -> None:
        """Use a stored task's prompt and scorer, and the split as it is."""
        self.task, self.overlap = trained, "keep"

    def rows(self, part: Part) -> list[Row]:
        path = self._path(part)
        # "-" is MNLI's mark for a row on which its annotators did not agree.
        labels = [*self.task.options, *(["-"] if part == "test" else [])]
        rows = []
        for index, row in enumerate(table := read_table(path)):
            where = table.at(index)
            if not row.get("sentence") or "label" not in row:
                raise InputError(f'{where}: {quote(row)} must have a "sentence" and a "label".')
            if row["label"] not in labels:
                raise InputError(
                    f"{where}: label {quote(row['label'])} is not in labels.json.\n"
                    f"{suggest(row['label'], self.task.options)}"
                )
            rows.append(Row(index, row["sentence"], row["label"]))
        return rows


class Downloaded(Source):
    """The benchmark's tasks, each downloaded from the authors' repository when it is first used."""

    name = "benchmark"

    def __init__(self, download: Download | None = None) -> None:
        fetch = (download or Download()).fetch
        self._tasks = {
            name: AuthorsTask(task.family, name, partial(fetch, task.family, name))
            for name, task in BENCHMARK.items()
        }

    def task_names(self) -> list[str]:
        return list(BENCHMARK)

    def task(self, name: str) -> Task:
        return self._tasks[name].task

    def rows(self, task: str, part: Part) -> list[Row]:
        return self._tasks[task].rows(part)


def _read_array(path: Path) -> list[Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not one JSON array: {error}.") from None
    if not isinstance(content, list) or not content:
        raise InputError(f"{path} must hold a JSON array with entries, not {quote(content)}.")
    return content
