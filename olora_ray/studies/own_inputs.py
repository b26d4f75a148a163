"""Find where a stored run's own inputs are now: the places that still have their content."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.sources import open_source
from olora_ray.domain.evaluation import EXACT
from olora_ray.domain.stage import DEMO_MODELS
from olora_ray.plugins.registry import METRICS
from olora_ray.plugins.source import PluginSource, read_plugin, read_source
from olora_ray.runs import data_ids
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.plugin_records import source_folder
from olora_ray.store import models
from olora_ray.store.files import Files
from olora_ray.store.tables import name_of
from olora_ray.studies.places import Places
from olora_ray.utils.environment import log_levels
from olora_ray.utils.errors import InputError

_QUIET = {"olora_ray": logging.ERROR}
"""Hides what reading a task's files says of them, which was said when the run trained."""


class LostInputError(Exception):
    """No known place has an input as the run had it. The text says which, and what to do."""


@dataclass(frozen=True)
class OwnInputs:
    """Looks for each input in its study's places, and then among the store's copies."""

    run: Mapping[str, Any]
    """The run's row of `runs`."""
    places: Places
    typed_plugins: Sequence[str]
    """The values of `--plugin` in the study's latest call."""
    files: Files

    def keywords(self) -> dict[str, Any]:
        """Return the keywords of `train` that can be checked against what the run recorded."""
        found: dict[str, Any] = {}
        if self.run.get("data_ids"):
            found["data"] = self._data()
        if self.run["init_adapter"] and self.files.sizes(self._adapter_copy):
            found["init_adapter"] = self._adapter()
        found["plugins"] = self._plugins()
        return found

    def check_origin(self, given: str | None) -> None:
        """Check that the value of `--after` still means what the run went on from."""
        name = self.run["after_run"]
        if "@" not in name:
            if given and self.files.exists(name_of("runs", name)):
                return
            raise LostInputError(f"it goes on from run {name}, whose study has been removed.")
        from olora_ray.runs.export_record import name_in

        with suppress(InputError):
            if given and name_in(Path(given)) == name:
                return
        raise LostInputError(f"the export {given} has been changed or moved since. Put it back.")

    def model(self, setting: str) -> str:
        """Return the value for `model`, `encoder` or `extractor`."""
        name, revision = self.run[setting], self.run[f"{setting}_revision"]
        if not self.files.exists(f"models/{revision}.json"):  # It came from the Hub.
            return str(name)
        folders = [Path(path) for path in self.places.models if Path(path).name == name]
        if name in DEMO_MODELS and not folders:
            return str(name)
        for folder in folders:
            if folder.is_dir() and models.folder_checksum(folder) == revision:
                return self._with_own_template(folder, setting)
        copy = self._copy(f"models/{revision}", f"its {setting} {name}")
        return self._with_own_template(Path(copy), setting)

    def _with_own_template(self, folder: Path, setting: str) -> str:
        """Check the chat template, which the checksum of a model's folder leaves out."""
        frame, file = self.run.get("chat_frame"), folder / "chat_template.jinja"
        if setting == "model" and frame and file.is_file():
            name = models.template_name(self.run["model_revision"], frame)
            if (own := self.files.read(name)) and own.decode() != file.read_text("utf-8"):
                raise LostInputError(
                    f"{file} has been edited since. The run's own is {self.files.describe(name)}."
                )
        return str(folder)

    def _data(self) -> str:
        problem = "the folder of its tasks is not known"
        for folder in reversed(self.places.data):
            problem = f"{folder} no longer holds its tasks"
            with suppress(InputError), log_levels(_QUIET), _metrics_by_name(self.run["plugins"]):
                datasets = Datasets(WithDerivedTasks(open_source(folder)))
                if not (changed := data_ids.changed_tasks(self.run, datasets)):
                    return folder
                problem = f"{folder} now has other rows or another prompt for {', '.join(changed)}"
        raise LostInputError(f"{problem}. The store keeps no rows, so put the run's own back.")

    @property
    def _adapter_copy(self) -> str:
        return models.adapter_folder(self.run["init_adapter"])

    def _adapter(self) -> str:
        for folder in self.places.adapters:
            if models.is_kept_adapter(self.files, Path(folder), self.run["init_adapter"]):
                return folder
        return self._copy(self._adapter_copy, "its initial adapter")

    def _plugins(self) -> list[str]:
        """Name plug-ins that between them have each component in the run's version."""
        wanted = {tag for tag in self.run["plugins"] if not tag.startswith("strategy ")}
        candidates = list(self._plugin_candidates(wanted)) if wanted else []
        # A file that has several of them goes first, since no name may come from two files.
        ranked = sorted(candidates, key=lambda pair: -len(_versions_in(pair[1], wanted)))
        found = []
        for name, source in ranked:
            if supplied := _versions_in(source, wanted):
                found.append(name)
                wanted -= supplied
        for tag in sorted(wanted):
            raise LostInputError(
                f"its {tag.rpartition('@')[0]} has been edited or moved since. Give --plugin the "
                f"run's own source, of which {self.files.describe(source_folder(tag))} has a copy."
            )
        return found

    def _plugin_candidates(self, tags: set[str]) -> Iterator[tuple[str, PluginSource]]:
        """Yield what `--plugin` could name, with the source that it would then run."""
        for name in self.typed_plugins:
            with suppress(InputError):
                yield name, read_plugin(name)
        for modules in self.places.plugins:
            with suppress(InputError):
                source = PluginSource(tuple(read_source(*module) for module in modules))
                first = source.files[0]
                is_in_package = "." in first.module or first.path.endswith("__init__.py")
                yield first.module if is_in_package else first.path, source
        for tag in sorted(tags) if self.files.is_local else ():
            for path in sorted(Path(self.files.path(source_folder(tag))).glob("*.py")):
                with suppress(InputError):
                    yield str(path), read_plugin(str(path))

    def _copy(self, folder: str, what: str) -> str:
        if not self.files.is_local:
            raise LostInputError(
                f"{what} has been changed or moved since. Download the run's own from "
                f"{self.files.describe(folder)}, and put it in its place."
            )
        return self.files.path(folder)


@contextmanager
def _metrics_by_name(tags: Sequence[str]) -> Iterator[None]:
    """Let tasks name a run's own metrics without their code. A task is read, and not scored."""
    names = {tag.split(" ")[1].partition("@")[0] for tag in tags if tag.startswith("metric ")}
    missing = names - METRICS.keys()
    METRICS.update(dict.fromkeys(missing, METRICS[EXACT]))
    try:
        yield
    finally:
        for name in missing:
            del METRICS[name]


def _versions_in(source: PluginSource, tags: set[str]) -> set[str]:
    """Return those of the tags whose code a source has."""

    def has(tag: str) -> bool:
        component, _, version = tag.rpartition("@")
        return source.version(*component.split(" ")) == version

    return set(filter(has, tags))
