"""The folder that `--data` names, as a source of tasks."""

import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from olora_ray.data.base import Source
from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.olora import AuthorsTask
from olora_ray.data.custom.layouts import is_long_sequence
from olora_ray.data.custom.task import OwnTask
from olora_ray.data.overlap import Parts, separate
from olora_ray.data.readers.shards import part_files
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.errors import InputError, choose

log = logging.getLogger(__name__)


class Folder(Source):
    """A folder of tasks, as the O-LoRA authors save them or as users do. Each is read when used."""

    def __init__(self, folder: Path, trained: Mapping[str, Task]) -> None:
        self._folder, self._trained = folder, trained
        self.name = f"folder:{folder.resolve().name}"
        self._opened: dict[str, AuthorsTask | OwnTask] = {}
        self._parts = cache(self._separate)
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
        parts = self._parts(self._open(task))
        return bool(parts.test) if parts else self._open(task).has_test

    def is_own(self, task: str) -> bool:
        return isinstance(opened := self._open(task), OwnTask) and opened.is_own

    def task(self, name: str) -> Task:
        return self._open(name).task

    def rows(self, task: str, part: Part) -> list[Row]:
        if (parts := self._parts(self._open(task))) is None:
            return self._open(task).rows(part)
        if part == "test" and not parts.test:
            raise InputError(
                f"{task} has no test rows left: all {parts.left_out:,} are in its training file "
                "too.\nTake them out of that file, or give it other test rows."
            )
        return parts.train if part == "train" else parts.test

    def overlap_rows(self, task: str) -> int | None:
        parts = self._parts(opened := self._open(task))
        return None if opened.overlap == "keep" else parts.left_out if parts else 0

    def _separate(self, opened: AuthorsTask | OwnTask) -> Parts | None:
        """Return a task's rows with no passage on both sides, or None if there is nothing to do."""
        if opened.overlap == "keep" or not opened.has_test:
            return None
        task = opened.task
        try:
            test = opened.rows("test")
        except InputError:  # A command that scores the test rows reports it.
            return None
        parts = separate(task, opened.rows("train"), test, opened.overlap)
        if parts.left_out:
            log.warning(
                "%s: left out %d %s rows, so that no passage is both trained and tested on.",
                *(task.name, parts.left_out, parts.side),
            )
        return parts

    def _open(self, task: str) -> AuthorsTask | OwnTask:
        name = choose(task, self.task_names(), "task", str(self._folder))
        if name not in self._opened:
            place, *others = (p for known, p in self._places if known.casefold() == name.casefold())
            if others:
                raise InputError(f"{place} and {others[0]} both define task {name}. Rename one.")
            if place.name == "labels.json":
                family = place.parent.parent.name
                self._opened[name] = AuthorsTask(family, name, place.with_stem)
            else:
                file = None if place.is_dir() else place
                published = name in superni.TASKS or is_long_sequence(self._folder)
                self._opened[name] = OwnTask(self._folder, name, file, published)
            trained = self._trained.get(name)
            if trained and bool(trained.text_columns) == isinstance(self._opened[name], OwnTask):
                self._opened[name].read_as(trained)
        return self._opened[name]


def open_source(
    folder: str | Path, where: str = "--data", trained: Mapping[str, Task] | None = None
) -> Source:
    """Open a folder of tasks, and refuse one that has none.

    Args:
        where: names the flag in errors.
        trained: stored tasks by name, to be read as they were then and not by today's defaults.
    """
    path = Path(folder).expanduser()
    try:
        source = Folder(path, trained or {})
    except OSError as error:
        raise InputError(f"{where}: {path} is not a folder: {error.strerror}.") from None
    if not source.task_names():
        raise InputError(
            f"{where}: {path} holds no task.\nGive the folder that holds <task>.yaml, "
            "<task>/train.csv or <family>/<task>/{labels,train,test}.json."
        )
    return source
