"""`studies/<name>/`: what a study leaves besides its tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from olora_ray.store.bundle import BundledFiles
from olora_ray.store.studies import read_study, write_study

Rule = Literal["all_rows", "samples_cells"]
"""Confirmation trains on validation rows too, and scores only a sample of the inner cells."""


@dataclass(frozen=True)
class StudyFolder:
    """Reads and writes the files of one study."""

    files: BundledFiles
    study: str
    command: str
    identity: Mapping[str, str]
    """The facts and settings that tell this study from any other, as text."""
    inputs: Mapping[str, Any]
    """The keywords of `train` that say where the study's rows and code came from."""
    adaptive: bool = False
    """Whether `--confirm auto` chooses the number of seeds, which analysis has to allow for."""
    places: Mapping[str, Any] = field(default_factory=dict)
    """Where this call and the earlier ones have found their inputs."""

    @property
    def winners(self) -> dict[str, str]:
        """The run id of the current winner of each order."""
        return dict((read_study(self.files, self.study) or {}).get("winners", {}))

    def began_with(self, rule: Rule) -> bool:
        """Say whether a rule of confirmation holds. Not in a study that began before it."""
        record = read_study(self.files, self.study)
        return record is None or bool(record[rule])

    def begin(self) -> None:
        """Mark the folder as a store, and record that the study is under way."""
        self.files.read_json("store.json")  # This refuses a store of a later format.
        self.files.write_json("store.json", {}, replace=False)
        self._update(self.winners, has_ended=False)

    def end(self, winners: Mapping[str, str], *, stopped: bool, error: str | None = None) -> None:
        """Record the study's winners and, unless the session was `stopped`, its end.

        Args:
            error: why the session has nothing to show, if it ran to its end and all runs failed.
        """
        self._update(winners, has_ended=not stopped, error=None if stopped else error)

    def read(self, name: str) -> dict[str, Any] | None:
        """Read the record `<name>.json` of the study, or return None."""
        return self.files.read_json(self.name_of(f"{name}.json"))

    def write(self, name: str, record: dict[str, Any]) -> None:
        self.files.write_json(self.name_of(f"{name}.json"), record)

    def name_of(self, name: str) -> str:
        """Return the path of one of the study's files within the store."""
        return f"studies/{self.study}/{name}"

    def save(self, name: str, content: str | bytes) -> str:
        """Write a file into the study's folder, and return where the user finds it."""
        path = self.name_of(name)
        self.files.write(path, content.encode() if isinstance(content, str) else content)
        return self.files.describe(path)

    def _update(
        self, winners: Mapping[str, str], *, has_ended: bool, error: str | None = None
    ) -> None:
        now = datetime.now(UTC).isoformat()
        before = read_study(self.files, self.study) or {}
        former = [*before.get("replaced", []), *before.get("winners", {}).values()]
        record = {
            "study": self.study,
            "command": self.command,
            "identity": dict(self.identity),
            "inputs": dict(self.inputs),
            "adaptive": self.adaptive or before.get("adaptive", False),
            **{rule: before.get(rule, not before) for rule in get_args(Rule)},
            "places": dict(self.places),
            "active_at": now,
            "ended_at": now if has_ended else None,
            "error": error,
            "winners": dict(winners),
            "replaced": [run for run in dict.fromkeys(former) if run not in winners.values()],
        }
        write_study(self.files, self.study, record)
