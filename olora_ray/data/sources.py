"""Where rows come from: a folder, the authors' repository, or the demo's generator."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.download import Download
from olora_ray.data.benchmarks.olora import BENCHMARK, INSTRUCTIONS
from olora_ray.data.custom.task import OwnTask, part_files
from olora_ray.data.readers.files import read_table
from olora_ray.data.tasks import Part, Row, Task, check_labels
from olora_ray.utils.errors import InputError, choose, quote, suggest


class Source(ABC):
    name: str
    """What the `data_source` column says."""

    def task_names(self) -> list[str]:
        return list(BENCHMARK)

    def has_test(self, task: str) -> bool:
        return True

    def subjects(self, task: str) -> list[str]:
        """The subject of each test row, if the task has any."""
        return []

    @abstractmethod
    def task(self, name: str) -> Task: ...

    @abstractmethod
    def rows(self, task: str, part: Part) -> list[Row]: ...


class Generated(Source):
    """Stand-ins for the 15 tasks. Their numbers show that the tool works, and nothing else."""

    name = "generated"

    def task(self, name: str) -> Task:
        from olora_ray.data.benchmarks.demo_tasks import generate

        return Task(name, BENCHMARK[name].family, options=generate(name)[0])

    def rows(self, task: str, part: Part) -> list[Row]:
        from olora_ray.data.benchmarks.demo_tasks import generate

        _, train, test = generate(task)
        return [Row(i, *row) for i, row in enumerate(train if part == "train" else test)]


class _AuthorsTask:
    """`<family>/<name>/{labels,train,test}.json`"""

    def __init__(self, family: str, name: str, path: Callable[[str], Path]) -> None:
        self._family, self._name, self._path = family, name, path

    @property
    def has_test(self) -> bool:
        return self._path("test").exists()

    @cached_property
    def task(self) -> Task:
        path = self._path("labels")
        check_labels(labels := _read_array(path), str(path))
        added = Task(self._name, self._family, INSTRUCTIONS.get(self._family, ""))
        return replace(BENCHMARK.get(self._name, added), options=tuple(labels))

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
    name = "benchmark"

    def __init__(self, download: Download | None = None) -> None:
        fetch = (download or Download()).fetch
        self._tasks = {
            name: _AuthorsTask(task.family, name, partial(fetch, task.family, name))
            for name, task in BENCHMARK.items()
        }

    def task(self, name: str) -> Task:
        return self._tasks[name].task

    def rows(self, task: str, part: Part) -> list[Row]:
        return self._tasks[task].rows(part)


class SuperNI(Source):
    """Downloaded, task by task."""

    name = superni.NAME

    def __init__(self, download: Download | None = None) -> None:
        self._download = download or Download.of_superni()
        self._tasks = {name: OwnTask(self._download.folder, name, None) for name in superni.TASKS}
        self._fetch = cache(partial(self._download.fetch, ""))

    def task_names(self) -> list[str]:
        return list(self._tasks)

    def task(self, name: str) -> Task:
        self._fetch(name, "train")
        return self._tasks[name].task

    def rows(self, task: str, part: Part) -> list[Row]:
        self._fetch(task, "train")
        self._fetch(task, part)
        return self._tasks[task].rows(part)


class Folder(Source):
    """Tasks in the authors' layout and the user's own, side by side. Each is read when used."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = f"folder:{folder.resolve().name}"
        self._opened: dict[str, _AuthorsTask | OwnTask] = {}
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        files = [(p.stem, p) for p in entries if p.suffix.lower() in (".yaml", ".yml")]
        plain = [
            (p.name, p) for p in entries if p.name not in dict(files) and part_files(p, "train")
        ]
        authors = [(p.parent.name, p) for p in sorted(folder.glob("[!.]*/*/labels.json"))]
        self._places = [*authors, *files, *plain]

    def task_names(self) -> list[str]:
        return list(dict(self._places))

    def has_test(self, task: str) -> bool:
        return self._open(task).has_test

    def task(self, name: str) -> Task:
        return self._open(name).task

    def rows(self, task: str, part: Part) -> list[Row]:
        return self._open(task).rows(part)

    def _open(self, task: str) -> _AuthorsTask | OwnTask:
        name = choose(task, self.task_names(), "task", str(self._folder))
        if name not in self._opened:
            place, *others = (p for known, p in self._places if known.casefold() == name.casefold())
            if others:
                raise InputError(f"{place} and {others[0]} both define task {name}. Rename one.")
            if place.name == "labels.json":
                family = place.parent.parent.name
                self._opened[name] = _AuthorsTask(family, name, place.with_stem)
            else:
                self._opened[name] = OwnTask(self._folder, name, None if place.is_dir() else place)
        return self._opened[name]


BUILT_IN_SOURCES: dict[str, Callable[[], Source]] = {
    source.name: source for source in (Generated, Downloaded, SuperNI)
}


def open_source(folder: str | Path, where: str = "--data") -> Source:
    path = Path(folder).expanduser()
    try:
        source = Folder(path)
    except OSError as error:
        raise InputError(f"{where}: {path} is not a folder: {error.strerror}.") from None
    if not source.task_names():
        raise InputError(
            f"{where}: {path} holds no task.\nGive the folder that holds <task>.yaml, "
            "<task>/train.csv or <family>/<task>/{labels,train,test}.json."
        )
    return source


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
