"""`studies/<name>/`: what a study leaves besides its tables."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from olora_ray.data.catalogue import Task
from olora_ray.store.files import Files


@dataclass(frozen=True)
class StudyFolder:
    """Reads and writes the files of one study."""

    files: Files
    study: str
    command: str

    def begin(self, tasks: Iterable[Task]) -> None:
        self.files.read_json("store.json")  # Refuses the store of a later version.
        self.files.write_json("store.json", {}, replace=False)
        known = (self.read("tasks") or {"tasks": {}})["tasks"]
        self.write("tasks", {"tasks": known | {task.name: asdict(task) for task in tasks}})
        self._describe((self.read("study") or {"winners": {}})["winners"], None)

    def end(self, winners: Mapping[str, str]) -> None:
        """`winners` has a run id for each order."""
        self._describe(winners, datetime.now(UTC).isoformat())

    def read(self, name: str) -> dict[str, Any] | None:
        return self.files.read_json(self.name_of(f"{name}.json"))

    def write(self, name: str, record: dict[str, Any]) -> None:
        self.files.write_json(self.name_of(f"{name}.json"), record)

    def name_of(self, name: str) -> str:
        """The name of one of its files within the results location."""
        return f"studies/{self.study}/{name}"

    def save(self, name: str, content: str | bytes) -> str:
        """Returns where the user finds the file."""
        path = self.name_of(name)
        self.files.write(path, content.encode() if isinstance(content, str) else content)
        return self.files.describe(path)

    def _describe(self, winners: Mapping[str, str], ended_at: str | None) -> None:
        about = {"study": self.study, "command": self.command}
        self.write("study", {**about, "ended_at": ended_at, "winners": dict(winners)})
