"""`studies/<name>/study.json`: a study's identity and winners. Beside it lies its status.

Nothing else says which run won, and training again cannot bring that back. So the record has a
checksum and a spare copy.
"""

from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any

from olora_ray.domain.ids import digest
from olora_ray.store import migrations
from olora_ray.store.files import Files

BEAT_SECONDS = 15
"""How often a running study writes its status."""
LOG = "log.txt"

_COPIES = ("study.json", "study.spare.json")
_SILENCE = timedelta(minutes=2)


def read_study(files: Files, name: str) -> dict[str, Any] | None:
    """Read a study's record, or return None if no copy of it is whole."""
    for copy in _COPIES:
        record, version = files.read_versioned(f"studies/{name}/{copy}") or ({}, 0)
        checksum = record.pop("checksum", None)
        is_whole = checksum == digest(record) if checksum else migrations.may_lack_checksum(version)
        if record and is_whole:
            return migrations.upgraded("study", record, version)
    return None


def write_study(files: Files, name: str, record: dict[str, Any]) -> None:
    for copy in reversed(_COPIES):
        files.write_json(f"studies/{name}/{copy}", record | {"checksum": digest(record)})


def all_studies(files: Files) -> dict[str, dict[str, Any]]:
    """By name. One whose record is damaged has an empty one."""
    paths = map(PurePosixPath, files.sizes("studies"))
    names = {path.parent.name for path in paths if path.name in _COPIES and len(path.parts) == 3}
    return {name: read_study(files, name) or {} for name in sorted(names)}


def run_log(run_id: str) -> str:
    """The name, in a study's folder, of the file that says why a run failed."""
    return f"logs/{run_id}.txt"


def write_status(files: Files, name: str, status: dict[str, Any]) -> None:
    files.write_json(f"studies/{name}/status.json", status | {"at": datetime.now(UTC).isoformat()})


def read_status(files: Files, name: str, record: dict[str, Any]) -> dict[str, Any]:
    """Its `state` is running, ended, stopped, interrupted or failed. `record` is the study's."""
    status = files.read_json(f"studies/{name}/status.json") or {}
    if record.get("ended_at") or (record and "command" not in record):
        return {"state": "ended", "at": record.get("ended_at")}
    # A driver that is killed writes nothing more.
    if status.get("state") == "running":
        if datetime.now(UTC) - datetime.fromisoformat(status["at"]) < _SILENCE:
            return status
    elif status.get("state") in ("stopped", "failed"):
        return status
    return status | {"state": "interrupted", "seconds_left": None, "runs": []}
