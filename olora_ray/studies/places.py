"""Where a study's calls have found their inputs.

A run knows its inputs by their content. These paths only say where to look for that content.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.sources import open_source
from olora_ray.plugins.specs import Component, StrategySpec
from olora_ray.runs import data_ids
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.run import Run
from olora_ray.studies.inputs import Inputs, absolute
from olora_ray.utils.errors import InputError


@dataclass(frozen=True)
class Places:
    """The absolute paths of a study's inputs, those of its first call first."""

    data: list[str] = field(default_factory=list)
    data_ids: list[str] = field(default_factory=list)
    """Every version of the rows that the study has read from `data`."""
    models: list[str] = field(default_factory=list)
    adapters: list[str] = field(default_factory=list)
    plugins: list[list[list[str]]] = field(default_factory=list)
    """For each plug-in, the name and the path of each of its modules."""
    search_settings: list[str] = field(default_factory=list)
    """The settings that came with the plug-in of its strategy, which `train` would refuse."""

    @classmethod
    def of_call(cls, inputs: Inputs, runs: Sequence[Run], components: Sequence[Component]) -> Self:
        """Collect the places of one call, from runs that between them name all that it may use."""
        settings = [run.settings for run in runs]
        models = {getattr(own, name) for own in settings for name in ("model", *own.helpers)}
        adapter = inputs.arguments.init_adapter
        plugins = dict.fromkeys(c.plugin for c in components if c.plugin)
        rows = (entry for run in runs for entry in data_ids.of_run(run, inputs.datasets))
        return cls(
            data=[absolute(inputs.data_folder)] if inputs.data_folder else [],
            data_ids=list(dict.fromkeys(rows)),
            models=[path for path in sorted(map(absolute, models)) if _is_folder(path)],
            adapters=[absolute(adapter)] if adapter else [],
            plugins=[[[file.module, file.path] for file in plugin.files] for plugin in plugins],
            search_settings=sorted(
                {n for c in components if type(c) is StrategySpec for n in c.settings}
            ),
        )

    @classmethod
    def of_study(cls, record: Mapping[str, Any]) -> Self:
        """Read the places of a stored study. One that recorded none has what its command named."""
        if record.get("places"):
            return cls(**record["places"])
        typed = record.get("inputs", {})
        return cls(data=[absolute(typed["data"])] if "data" in typed else [])

    def joined(self, later: Self) -> dict[str, Any]:
        """Return these places and then the new ones of `later`, as a study's record keeps them."""
        both = asdict(self)
        for name in (declared.name for declared in fields(self)):
            both[name] += [place for place in getattr(later, name) if place not in both[name]]
        return both

    @property
    def home(self) -> str | None:
        """The study's own data folder: the first that still exists. The others were copies."""
        return next(filter(_is_folder, self.data), None)


@dataclass(frozen=True)
class DataOfCall:
    """Decides whether a call's data is that of a stored study.

    It is, if it is the study's own folder, even after an edit, or has rows that the study has read.
    """

    places: Places
    runs: Sequence[Run]

    @property
    def folder(self) -> str | None:
        return next(iter(self.places.data), None)

    def is_at_home_in(self, record: Mapping[str, Any]) -> bool:
        return Places.of_study(record).home == self.folder

    def may_continue(self, record: Mapping[str, Any] | None) -> bool:
        if not record or self.folder is None or self.is_at_home_in(record):
            return True
        stored = Places.of_study(record)
        known = stored.data_ids or self._read_from(stored.home)
        # A search reads several samples of one part, of which an earlier call may lack some.
        matched = _parts(set(known) & set(self.places.data_ids))
        return _parts(known) & _parts(self.places.data_ids) <= matched

    def _read_from(self, folder: str | None) -> list[str]:
        """Name what the call would read from the folder of a study that did not record its rows."""
        if folder is None:
            return []
        try:
            datasets = Datasets(WithDerivedTasks(open_source(folder)))
            return [entry for run in self.runs for entry in data_ids.of_run(run, datasets)]
        except InputError:
            return []


def _parts(entries: Iterable[str]) -> set[tuple[str, str]]:
    return {data_ids.parsed(entry)[:2] for entry in entries}


def _is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir can raise)
