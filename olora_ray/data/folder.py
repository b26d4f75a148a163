"""The folder that `--data` names, as a source of tasks."""

from pathlib import Path

from olora_ray.data.base import Source
from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.olora import AuthorsTask
from olora_ray.data.custom.layouts import is_long_sequence
from olora_ray.data.custom.task import OwnTask
from olora_ray.data.readers.shards import part_files
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.errors import InputError, choose


class Folder(Source):
    """A folder of tasks, as the O-LoRA authors save them or as users do. Each is read when used."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.name = f"folder:{folder.resolve().name}"
        self._opened: dict[str, AuthorsTask | OwnTask] = {}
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
        return self._opened[name]


def open_source(folder: str | Path, where: str = "--data") -> Source:
    """Open a folder of tasks, and refuse one that has none. `where` names the flag in errors."""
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
