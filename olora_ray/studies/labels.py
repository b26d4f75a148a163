"""The label of a `train` run: its schedule, and what `--set` has changed of its recipe."""

from pathlib import Path

from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.methods.forms import OLORA
from olora_ray.runs.presets import starting_point
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import COMPONENT_SETTINGS, STAGE
from olora_ray.studies.inputs import Inputs

_OF_SCHEDULE = ("lambda1", "lambda2", "rank", "energy", *OLORA)
_OF_PROMPT = ("name_dataset", "chat_template")


def label_of(inputs: Inputs, schedule: str, order: Order, asked: Settings) -> str:
    """Return the label, which is "published" only if nothing was changed."""
    name = _name_of(inputs, schedule)
    if name == Label.PUBLISHED and schedule.casefold() != "paper":
        name = Path(schedule).name
    return _joined(name, [*_changes_of_schedule(inputs), *changes_of_recipe(inputs, order, asked)])


def label_in_id(inputs: Inputs, schedule: str) -> str:
    """Return the part of the label that the run's id hashes. Its stages' ids cover the rest."""
    return _joined(_name_of(inputs, schedule), _changes_of_schedule(inputs))


def changes_of_recipe(inputs: Inputs, order: Order, asked: Settings) -> list[str]:
    """List the other settings of how a task is learned that `--set` takes from their defaults."""
    usual = starting_point(inputs.preset, order, {"method": asked.method}, "paper")
    return [
        f"{key}={value}"
        for key, value in inputs.pinned.items()
        if (key in STAGE or key in _OF_PROMPT) and not _is_of_schedule(key)
        if getattr(asked, key) != getattr(usual, key)
    ]


def _changes_of_schedule(inputs: Inputs) -> list[str]:
    return [f"{key}={value}" for key, value in inputs.pinned.items() if _is_of_schedule(key)]


def _is_of_schedule(key: str) -> bool:
    return key in _OF_SCHEDULE or key in COMPONENT_SETTINGS


def _name_of(inputs: Inputs, schedule: str) -> str:
    if schedule.casefold() != "paper":
        return Path(schedule).stem
    return "as before" if inputs.origin else str(Label.PUBLISHED)


def _joined(name: str, changes: list[str]) -> str:
    return ", ".join(changes if changes and name == Label.PUBLISHED else [name, *changes])
