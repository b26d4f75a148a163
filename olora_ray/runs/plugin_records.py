"""`plugins/<version>/`: a copy of the source of each plug-in that ran."""

from collections.abc import Iterable

from olora_ray.plugins.specs import Component
from olora_ray.store.files import Files


def source_folder(tag: str) -> str:
    """Name the store's folder for the version of a plug-in that a component's tag names."""
    return f"plugins/{tag.rpartition('@')[2]}"


def save_sources(files: Files, components: Iterable[Component]) -> None:
    """Keep each version's text for people to read. Nothing ever loads it from there."""
    for tag, plugin in {component.tag: component.plugin for component in components}.items():
        for file in plugin.files if plugin else ():
            depth = file.module.count(".") + (2 if file.path.endswith("__init__.py") else 1)
            name = "/".join(file.path.split("/")[-depth:])
            files.write(f"{source_folder(tag)}/{name}", file.text.encode(), replace=False)
