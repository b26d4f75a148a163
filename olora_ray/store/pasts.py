"""`pasts/<id>.json`: what a run builds on, kept under a hash of its content."""

from collections.abc import Iterable
from dataclasses import asdict

from pydantic import TypeAdapter

from olora_ray.domain.ids import past_id
from olora_ray.domain.past import Past
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError


def save_past(files: Files, past: Past) -> None:
    if _stored(files, past.id) is None:
        files.write_json(_name_of(past.id), asdict(past))


def read_past(files: Files, name: str) -> Past:
    """Return the past that has this id, or refuse one that is missing or damaged."""
    if (past := _stored(files, name)) is None:
        raise InputError(
            f"{files.describe(_name_of(name))} is missing or damaged, so what its runs build on "
            "is not known.\nThe command that made those runs writes it again."
        )
    return past


def stages_of(files: Files, names: Iterable[str | None]) -> set[str]:
    """Return the ids of the stages that some pasts consist of."""
    return {stage for name in set(names) if name for stage in read_past(files, name).stage_ids}


def _stored(files: Files, name: str) -> Past | None:
    record = files.read_json(_name_of(name))
    is_whole = record is not None and past_id(record) == name
    return TypeAdapter(Past).validate_python(record) if is_whole else None


def _name_of(name: str) -> str:
    return f"pasts/{name}.json"
