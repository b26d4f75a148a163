"""`studies/<name>/study.json`: a study's identity and winners.

Nothing else says which run won, and training again cannot bring that back. So it has a checksum
and a spare copy.
"""

from pathlib import PurePosixPath
from typing import Any

from olora_ray.hashing import digest
from olora_ray.store.files import Files

_COPIES = ("study.json", "study.spare.json")


def read_study(files: Files, name: str) -> dict[str, Any] | None:
    """None if no copy is whole. Earlier versions wrote one, with no checksum."""
    for copy in _COPIES:
        record = files.read_json(f"studies/{name}/{copy}")
        if record and record.pop("checksum", None) in (None, digest(record)):
            return record
    return None


def write_study(files: Files, name: str, record: dict[str, Any]) -> None:
    for copy in reversed(_COPIES):
        files.write_json(f"studies/{name}/{copy}", record | {"checksum": digest(record)})


def all_studies(files: Files) -> dict[str, dict[str, Any]]:
    """By name. One whose record is damaged has an empty one."""
    paths = map(PurePosixPath, files.sizes("studies"))
    names = {path.parent.name for path in paths if path.name in _COPIES and len(path.parts) == 3}
    return {name: read_study(files, name) or {} for name in sorted(names)}
