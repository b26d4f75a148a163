"""The record of a study, `studies/<name>/study.json`, and its status.

The record holds the study's identity and winners. Nothing else says which run won, and training
again cannot bring that back, so the record has a checksum and a spare copy.
"""

from collections.abc import Collection, Mapping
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
    """Write a study's record and its spare copy, each with a checksum."""
    for copy in reversed(_COPIES):
        files.write_json(f"studies/{name}/{copy}", record | {"checksum": digest(record)})


def all_studies(files: Files, starting_with: str = "") -> dict[str, dict[str, Any]]:
    """Return the record of every study, by name. A damaged record is returned empty."""
    paths = map(PurePosixPath, files.sizes("studies"))
    names = {path.parent.name for path in paths if path.name in _COPIES and len(path.parts) == 3}
    return {
        name: read_study(files, name) or {}
        for name in sorted(names)
        if name.startswith(starting_with)
    }


def command_of(record: Mapping[str, Any]) -> str | None:
    """Return `train`, `tune` or `ablate`, or None if a study's record does not say."""
    return record["command"].split()[1] if record.get("command") else None


def last_active(files: Files, name: str, record: Mapping[str, Any]) -> str:
    """Return when a study's latest call began or ended, in ISO form. Empty if that is unknown."""
    if recorded := record.get("active_at") or record.get("ended_at"):
        return str(recorded)
    return str((files.read_json(f"studies/{name}/status.json") or {}).get("at", ""))


def claimed_stages(files: Files, name: str) -> set[str] | None:
    """Return the ids of the stages that a study has asked for, or None if they are unknown.

    No table names those of a run that has not ended.
    """
    record = files.read_json(f"studies/{name}/stages.json")
    return set(record["stage_ids"]) if record else None


def claim_stages(files: Files, name: str, stage_ids: Collection[str]) -> None:
    """Add to the stages that a study has asked for."""
    before = claimed_stages(files, name)
    if before is None or not before.issuperset(stage_ids):
        record = {"stage_ids": sorted({*(before or ()), *stage_ids})}
        files.write_json(f"studies/{name}/stages.json", record)


def run_log(run_id: str) -> str:
    """Name the file, within a study's folder, that says why a run failed."""
    return f"logs/{run_id}.txt"


def write_status(files: Files, name: str, status: dict[str, Any]) -> None:
    """Write a study's status, with the current time."""
    files.write_json(f"studies/{name}/status.json", status | {"at": datetime.now(UTC).isoformat()})


def read_status(files: Files, name: str, record: dict[str, Any]) -> dict[str, Any]:
    """Return the status of the study that has this record.

    The status's `state` is running, ended, stopped, interrupted or failed.
    """
    status = files.read_json(f"studies/{name}/status.json") or {}
    if record.get("ended_at") or (record and "command" not in record):
        error = record.get("error")
        return {
            "state": "failed" if error else "ended",
            "at": record.get("ended_at"),
            "error": error,
        }
    # A driver that is killed leaves "running" behind, so that counts only while it is recent.
    if status.get("state") == "running":
        if datetime.now(UTC) - datetime.fromisoformat(status["at"]) < _SILENCE:
            return status
    elif status.get("state") in ("stopped", "failed"):
        return status
    return status | {"state": "interrupted", "seconds_left": None, "runs": []}
