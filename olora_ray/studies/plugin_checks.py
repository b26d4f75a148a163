"""Load a command's plug-ins, and refuse their settings that clash with ours or have no effect."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TypeVar

from olora_ray.analysis.results import ADDED_COLUMNS
from olora_ray.data import metrics  # noqa: F401 (The built-in ones register before any plug-in.)
from olora_ray.plugins.loading import named_and_installed
from olora_ray.plugins.registry import REGISTRIES
from olora_ray.plugins.specs import Component
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import COMPONENT_SETTINGS
from olora_ray.store.tables import SCHEMAS
from olora_ray.studies.arguments import InputArguments, RunArguments
from olora_ray.studies.keywords import listed
from olora_ray.utils.errors import InputError

_SPACE_KEYS = ("kind", "kinds", "overrides")

A = TypeVar("A", bound=InputArguments | RunArguments)
R = TypeVar("R")


def with_plugins(command: Callable[[A], R]) -> Callable[[A], R]:
    """Make a command load the plug-ins that its arguments name, for as long as it runs."""

    @wraps(command)
    def call(arguments: A) -> R:
        with named_and_installed(listed(arguments.plugins)):
            return command(arguments)

    return call


def check_setting_names() -> None:
    """Refuse a name that is taken: a setting becomes a column, an attribute and a YAML key."""
    columns = [name for table in ("runs", "stages", "scores") for name in SCHEMAS[table].names]
    taken = {*columns, *ADDED_COLUMNS, *_SPACE_KEYS, *dir(Settings), "own", "of", "without"}
    for name in COMPONENT_SETTINGS:
        if name in taken or name.startswith("model_") or name == "statistics":
            raise InputError(
                f"--plugin: {_owners_of(name)} cannot have a setting named {name}, which the "
                "tables or the settings use already. Choose another name."
            )


def check_settings_act(pinned: Iterable[str], components: Iterable[Component]) -> None:
    """Refuse a `--set` of a setting that belongs to a component which the study does not use."""
    in_use = {name for component in components for name in component.settings}
    for name in pinned:
        if name in COMPONENT_SETTINGS and name not in in_use:
            raise InputError(
                f"--set: {name} has no effect here.\nIt belongs to: {_owners_of(name)}."
            )


def _owners_of(setting: str) -> str:
    return ", ".join(
        f"{registry.kind} {name}"
        for registry in REGISTRIES
        for name, component in registry.items()
        if setting in component.settings
    )
