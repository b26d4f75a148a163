"""A study's name, and the check that a name is not another study's."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.store import migrations
from olora_ray.store.files import Files
from olora_ray.store.studies import all_studies, read_study
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.places import DataOfCall, Places
from olora_ray.utils.errors import InputError, quote

VARIANT = "variant "
"""The start of a variant's key among a study's facts. The variant's label follows it."""


@dataclass(frozen=True)
class Identity:
    """What makes a study that study, besides its data and plug-ins."""

    command: str
    orders: Sequence[Order]
    fingerprint: str
    """The text from `domain.ids` that the automatic name hashes, so that a command resumes."""
    settings_by_order: Sequence[ids.NamedSettings]
    facts: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else may not change. The refusal of a `--study` names the facts that differ."""
    plan_name: str | None = None
    """The name of the plan of `ablate`, which is part of the automatic name."""


def name_study(
    identity: Identity, inputs: Inputs, plugin_tags: Sequence[str], data: DataOfCall
) -> tuple[str, dict[str, str]]:
    """Return the study's name, and its identity as its record keeps it.

    A `--study` that names another study is refused.
    """
    adapter = str(Path(inputs.arguments.init_adapter)) if inputs.arguments.init_adapter else None
    earlier = inputs.origin.run.name if inputs.origin else None
    facts = {
        "command": identity.command,
        "tasks": " ".join(order.name for order in identity.orders),
        "data": inputs.source.name,
        "init_adapter": adapter,
        "after": earlier,
        "plug-ins": plugin_tags or None,
        **identity.facts,
    }
    described = _as_text(facts, identity.settings_by_order)
    if name := inputs.arguments.study:
        continued = _continued(inputs.files, name, described)
        if not data.may_continue(record := read_study(inputs.files, name)):
            raise InputError(
                f"--study: {name} is another study already: its data was "
                f"{Places.of_study(record or {}).data[0]}, and {data.folder} has other rows.\n"
                "Choose a new name."
            )
        return name, continued
    automatic = partial(
        ids.study_name,
        command="-".join(filter(None, [identity.command, identity.plan_name])),
        order_numbers=[order.name for order in identity.orders if order.name.isdecimal()],
        tasks=identity.orders[0].tasks,
        fingerprint=identity.fingerprint,
        data_source=inputs.source.name,
        adapter=f"after {earlier}" if earlier else adapter,
        plugin_tags=plugin_tags,
    )
    name = automatic()
    # A store of format 1 may hold this study under a name that does not hash the tasks.
    older_name = automatic(hash_tasks=False)
    if older_name != name and migrations.is_study_of(
        read_study(inputs.files, older_name), identity.orders[0].name
    ):
        name = older_name
    return _name_for_data(inputs.files, name, data), described


def _name_for_data(files: Files, name: str, data: DataOfCall) -> str:
    """Tell apart the studies of one command on folders that only have the same name."""
    if data.folder is None:
        return name
    alike = {
        other: record
        for other, record in all_studies(files, starting_with=name).items()
        if re.fullmatch(r"(-[0-9a-f]{4})?", other.removeprefix(name))
    }
    for belongs in (data.is_at_home_in, data.may_continue):
        for other, record in alike.items():
            if belongs(record):
                return other
    return ids.study_name_for_folder(name, data.folder) if name in alike else name


def _as_text(facts: Mapping[str, Any], by_order: Sequence[ids.NamedSettings]) -> dict[str, str]:
    names = dict.fromkeys(name for settings in by_order for name in settings)
    settings = {name: _collapsed([_collapsed(own.get(name)) for own in by_order]) for name in names}
    both = {**facts, **settings}
    return {
        name: json.dumps(value, default=repr) for name, value in both.items() if value is not None
    }


def _continued(files: Files, name: str, identity: Mapping[str, str]) -> dict[str, str]:
    """Return the identity with which the study of this name goes on, or refuse another study.

    A plan may gain and lose variants, as long as each label keeps its meaning.
    """
    if (record := read_study(files, name)) is None:
        return dict(identity)
    now = _variants(record.get("identity", {})) | dict(identity)
    before = _variants(now) | migrations.whole_identity(record, now)
    differences = [
        f"{key} was {_shown(before.get(key))}, and is now {_shown(now.get(key))}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"--study: {name} is another study already: {'; '.join(differences)}.\n"
            "Choose a new name; its stages are still shared. Only trials, seeds, hours and the "
            "hardware may change, and a plan may get new variants."
        )
    return now


def _variants(identity: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in identity.items() if key.startswith(VARIANT)}


def _collapsed(values: Any) -> Any:
    """Shorten a list of equal values to that value."""
    is_flat = isinstance(values, list | tuple) and all(value == values[0] for value in values)
    return values[0] if is_flat and values else values


def _shown(text: str | None) -> str:
    if text is None:
        return "the default"
    return text if len(text) <= 80 else quote(text)[1:-1]
