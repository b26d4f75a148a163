"""`studies/<name>/`: what a study leaves besides its tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from olora_ray.store.bundle import BundledFiles
from olora_ray.store.studies import read_study, write_study


@dataclass(frozen=True)
class StudyFolder:
    """Reads and writes the files of one study."""

    files: BundledFiles
    study: str
    command: str
    identity: Mapping[str, str]
    """What makes it this study and no other."""
    inputs: Mapping[str, Any]
    """The keywords of `train` that say where its rows and code came from."""
    adaptive: bool = False
    """Whether `--confirm auto` chooses its number of seeds. Analysis has to allow for that."""

    @property
    def winners(self) -> dict[str, str]:
        """The run id of the standing winner of each order."""
        return dict((read_study(self.files, self.study) or {}).get("winners", {}))

    @property
    def scores_in_rounds(self) -> bool:
        """Whether siblings may be scored in rounds. A study that began without them goes on so."""
        return self._began_with("rounds")

    @property
    def confirms_on_all_rows(self) -> bool:
        """Whether confirmation may hold out no rows. A study that began otherwise goes on so."""
        return self._began_with("all_rows")

    def begin(self) -> None:
        self.files.read_json("store.json")  # Refuses the store of a later version.
        self.files.write_json("store.json", {}, replace=False)
        self._update(self.winners, None)

    def end(self, winners: Mapping[str, str], *, stopped: bool) -> None:
        """No winner is ever dropped, and a call that was `stopped` replaces none."""
        standing = self.winners
        if stopped:
            self._update(standing or winners, None)
        else:
            self._update(winners or standing, datetime.now(UTC).isoformat())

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

    def _began_with(self, rule: str) -> bool:
        record = read_study(self.files, self.study)
        return record is None or bool(record.get(rule))

    def _update(self, winners: Mapping[str, str], ended_at: str | None) -> None:
        before = read_study(self.files, self.study) or {}
        former = [*before.get("replaced", []), *before.get("winners", {}).values()]
        record = {
            "study": self.study,
            "command": self.command,
            "identity": dict(self.identity),
            "inputs": dict(self.inputs),
            "adaptive": self.adaptive or before.get("adaptive", False),
            "rounds": before.get("rounds", not before),
            "all_rows": before.get("all_rows", not before),
            "ended_at": ended_at,
            "winners": dict(winners),
            "replaced": [run for run in dict.fromkeys(former) if run not in winners.values()],
        }
        write_study(self.files, self.study, record)
