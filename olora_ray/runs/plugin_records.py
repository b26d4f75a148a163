"""What plug-ins add to a results location: columns, and a copy of their source."""

from collections.abc import Iterable

from olora_ray.analysis.results import ADDED_COLUMNS
from olora_ray.declarations import BROUGHT
from olora_ray.errors import InputError
from olora_ray.registry import REGISTRIES, Component
from olora_ray.settings.schema import Settings
from olora_ray.store.files import Files
from olora_ray.store.tables import SCHEMAS

_SPACE_KEYS = ("kind", "kinds", "overrides")


def check_setting_names() -> None:
    """A setting becomes a column, an attribute and a key of YAML files, under a free name."""
    columns = [name for table in ("runs", "stages", "scores") for name in SCHEMAS[table].names]
    taken = {*columns, *ADDED_COLUMNS, *_SPACE_KEYS, *dir(Settings), "own", "of", "without"}
    for name in BROUGHT:
        if name in taken or name.startswith("model_") or name == "statistics":
            raise InputError(
                f"--plugin: {owners_of(name)} cannot have a setting named {name}, which the "
                "tables or the settings use already. Choose another name."
            )


def owners_of(setting: str) -> str:
    return ", ".join(
        f"{registry.kind} {name}"
        for registry in REGISTRIES
        for name, component in registry.items()
        if setting in component.settings
    )


def source_folder(tag: str) -> str:
    return f"plugins/{tag.rpartition('@')[2]}"


def save_sources(files: Files, components: Iterable[Component]) -> None:
    """Keep each version's text for people to read. Nothing ever loads it from there."""
    for tag, plugin in {component.tag: component.plugin for component in components}.items():
        for file in plugin.files if plugin else ():
            depth = file.module.count(".") + 1 + file.path.endswith("__init__.py")
            name = "/".join(file.path.split("/")[-depth:])
            files.write(f"{source_folder(tag)}/{name}", file.text.encode(), replace=False)
