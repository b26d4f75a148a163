"""A study's name, and the check that a name is not another study's."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.domain.ids import digest
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.utils.errors import InputError, quote

VARIANT = "variant "
"""With its label, the key of a plan's variant in an identity."""


def automatic_name(kind: str, orders: Sequence[Order], parts: Sequence[str], files: Files) -> str:
    """A name that only the same `parts` on the same orders get."""
    numbers = [order.name for order in orders if order.name.isdecimal()]
    stream = f"order{'-'.join(numbers)}" if numbers else f"{len(orders[0])}tasks"
    start = re.sub(r"[^\w.-]", "_", f"{kind}-{stream}-")
    if numbers:
        return start + digest(*parts)[:6]
    # Earlier versions left the tasks out. Such a study goes on under its name, if it is this one.
    former = start + digest(*parts)[:6]
    record = read_study(files, former)
    if record and _is_about(record, orders[0]):
        return former
    return start + digest(*parts, orders[0].tasks)[:8]


def identity_of(facts: Mapping[str, Any], recipes: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """What may not change within a study, as text. `recipes` has the settings of each order."""
    names = dict.fromkeys(name for recipe in recipes for name in recipe)
    settings = {name: _once([_once(r.get(name)) for r in recipes]) for name in names}
    both = {**facts, **settings}
    return {
        name: json.dumps(value, default=repr) for name, value in both.items() if value is not None
    }


def continued(
    files: Files, name: str, identity: Mapping[str, str], command: str, orders: Sequence[Order]
) -> dict[str, str]:
    """The identity with which the study of this name goes on. Another study is refused.

    A plan may gain and lose variants, as long as each label keeps its meaning.
    """
    if (record := read_study(files, name)) is None:
        return dict(identity)
    if (before := record.get("identity")) is not None:
        now = _variants(before) | dict(identity)
        _check_same(name, _variants(now) | before, now)
        return now
    # An earlier version kept only the command line and the winners.
    before = {"command": " ".join(record.get("command", command).split()[:2])}
    now = {"command": " ".join(command.split()[:2])}
    if record.get("winners") and "curriculum" not in identity.get("strategy", ""):
        before["tasks"] = ", ".join(sorted(record["winners"]))
        now["tasks"] = ", ".join(sorted(order.name for order in orders))
    _check_same(name, before, now)
    return dict(identity)


def _check_same(name: str, before: Mapping[str, str], now: Mapping[str, str]) -> None:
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


def _variants(identity: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in identity.items() if key.startswith(VARIANT)}


def _is_about(record: Mapping[str, Any], order: Order) -> bool:
    if "identity" in record:
        return bool(record["identity"].get("tasks") == json.dumps(order.name))
    tasks = re.search(r"--tasks[ =]('[^']*'|\S+)", record.get("command", ""))
    typed = re.sub(r"[\s']", "", tasks[1]).casefold() if tasks else None
    # Tasks that came from a plan's file went by the plan's name, which is part of the study's.
    return order.name in record.get("winners", {}) or typed in (None, order.name.casefold())


def _once(values: Any) -> Any:
    """A list of equal values, as that value."""
    is_flat = isinstance(values, list | tuple) and all(value == values[0] for value in values)
    return values[0] if is_flat and values else values


def _shown(text: str | None) -> str:
    return "the default" if text is None else text if len(text) <= 80 else quote(text)[1:-1]
