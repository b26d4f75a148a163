"""Find the rows of earlier tasks, where they are still at hand."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.sources import BUILT_IN_SOURCES, open_source
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Split
from olora_ray.domain.past import EarlierTask, Past
from olora_ray.runs.datasets import SIZES, Datasets
from olora_ray.runs.evaluations import evaluation_of
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import PromptSettings
from olora_ray.utils.errors import InputError

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

READING = (*SIZES, *PromptSettings.__dataclass_fields__)
"""The settings that choose a task's rows and make tokens of them."""


class EarlierRows:
    """Looks for each earlier task among the call's own tasks, and then where its run had it.

    A task is at hand only if it has the very rows that were trained on. Among others, the rows
    that are held out now might be ones that the model has learned.
    """

    def __init__(self, past: Past, datasets: Datasets, model: "ModelInfo") -> None:
        self._past, self._datasets, self._model = past, datasets, model
        self._found: dict[tuple[str, str], Datasets | None] = {}
        self._opened = cache(self._open)

    def has(self, rows: str) -> bool:
        """Say whether the rows of this id are at hand, and if so put them into `by_id`."""
        return any(self._with(task) for task in self._past.tasks if task.rows == rows)

    def evaluations(self, split: Split, settings: Settings) -> list[Evaluation]:
        """Return an evaluation for each learned task that has rows of this split at hand."""
        found = []
        for task in self._past.tasks:
            if task.part == "train" and (datasets := self._with(task)):
                own = settings.model_copy(update=task.reading)
                with suppress(InputError):  # It has no such rows.
                    found.append(evaluation_of(task.name, split, own, datasets, self._model))
        return found

    def _with(self, task: EarlierTask) -> Datasets | None:
        if (key := (task.name, task.rows)) not in self._found:
            holding = (own for own in self._places(task) if self._holds(own, task))
            self._found[key] = next(holding, None)
        return self._found[key]

    def _places(self, task: EarlierTask) -> Iterator[Datasets]:
        yield self._datasets
        is_built_in = task.data_source in BUILT_IN_SOURCES
        for place in [task.data_source] if is_built_in else task.folders:
            with suppress(InputError):  # The folder is gone, or empty.
                yield self._opened(place)

    def _open(self, place: str) -> Datasets:
        source = BUILT_IN_SOURCES[place]() if place in BUILT_IN_SOURCES else open_source(place)
        return self._datasets.on(WithDerivedTasks(source))

    def _holds(self, datasets: Datasets, task: EarlierTask) -> bool:
        settings = Settings().updated(task.reading, task.name)
        try:
            if task.part == "train" and isinstance(datasets.source, WithDerivedTasks):
                datasets.source.find(task.name, "")
            else:
                datasets.find(task.name, "")
            rows = datasets.examples(task.name, task.part, settings, self._model)
        except InputError:
            return False
        if rows.id == task.rows:
            datasets.by_id[rows.id] = rows
        return rows.id == task.rows
