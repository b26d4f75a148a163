"""From arguments and the environment to a preset, data, orders and settings."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.general import General
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.derived_names import expanded
from olora_ray.data.orders import Order
from olora_ray.data.sources import Downloaded, Generated, Source, SuperNI, open_source
from olora_ray.domain.examples import Split
from olora_ray.execution.ray.cluster import Cluster
from olora_ray.plugins.registry import METHODS
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.presets import PRESETS, Preset, starting_point
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import SETTINGS
from olora_ray.settings.rules import MAX_TASKS, stretched
from olora_ray.store.bundle import BundledFiles
from olora_ray.studies.arguments import StudyArguments, default_results, listed
from olora_ray.utils.errors import InputError, choose, quote

Layer = tuple[Mapping[str, Any], str]
"""Settings, and where they come from."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions:
    """Everything that the user has chosen for the runs of a study."""

    arguments: StudyArguments
    preset_name: str
    source: WithDerivedTasks
    files: BundledFiles
    pinned: dict[str, Any]
    """The settings of `--set`, which win over every file."""

    @classmethod
    def of(cls, arguments: StudyArguments, cluster: Cluster) -> Self:
        pinned, files, source = _pinned(arguments), _results(arguments), _folder(arguments)
        name, reason = _preset(arguments, cluster)
        if source is None and arguments.benchmark == superni.NAME:
            source = SuperNI()
        elif source is None:
            source = Generated() if PRESETS[name].generated else Downloaded()
        log.info("Preset %s (%s): %s.", name, reason, PRESETS[name].summary)
        if source.name == "generated":
            log.info("The tasks are generated stand-ins, so their numbers are not findings.")
        return cls(arguments, name, WithDerivedTasks(source), files, pinned)

    @property
    def preset(self) -> Preset:
        return PRESETS[self.preset_name]

    @property
    def caveat(self) -> str:
        """Goes into the heading of every number."""
        return " (generated data)" if self.source.name == "generated" else ""

    def datasets(self) -> Datasets:
        general = self.arguments.general
        return Datasets(self.source, General(Path(general).expanduser() if general else None))

    def untested(self, orders: Sequence[Order]) -> str | None:
        """A task that has no test rows."""
        tasks = (task for order in orders for task in order.tasks)
        return next((task for task in tasks if not self.source.has_test(task)), None)

    def splits(self, orders: Sequence[Order]) -> tuple[Split, ...]:
        if task := self.untested(orders):
            log.info("%s has no test rows, so runs are scored on validation alone.", task)
            return ("validation",)
        return "validation", "test"

    def seeds(self, default: Sequence[int] = (1,)) -> list[int]:
        return listed(self.arguments.seed) or listed(default)

    def orders(
        self,
        numbers: Sequence[int] | None = None,
        tasks: Sequence[str] | None = None,
        where: str = "",
    ) -> list[Order]:
        """Those of the arguments, or else those given here, which come from the file `where`."""
        given = self.arguments.tasks
        if self.arguments.order and given is not None:
            raise InputError("--tasks is not allowed with --order. Give one of them.")
        if self.arguments.order:
            numbers, tasks, where = listed(self.arguments.order), None, "--order"
        elif given is not None:
            numbers, where = None, "--tasks"
            tasks = given.split(",") if isinstance(given, str) else given
        if tasks is not None:
            return [self._order([task.strip() for task in tasks if task.strip()], where)]
        if not numbers:
            raise InputError("say which tasks to learn: --order N, from 1 to 6, or --tasks A,B,C.")
        known = dict(enumerate(superni.ORDERS.values(), 1)) if self._is_superni else ORDERS
        for unknown in (number for number in numbers if number not in known):
            orders = "SuperNI has orders 1 and 2" if self._is_superni else "there are orders 1 to 6"
            raise InputError(f"{where}: {orders}, but no order {unknown}.")
        return [self._order(known[number], where) for number in dict.fromkeys(numbers)]

    @property
    def _is_superni(self) -> bool:
        return self.arguments.benchmark == superni.NAME

    def settings(
        self, order: Order, *layers: Layer, version: str = "paper", variant: Layer = ({}, "")
    ) -> Settings:
        """The starting point, then each layer, then `--set`, then a plan's variant."""
        lengths = superni.SETTINGS if self._is_superni else {}
        layers = ((lengths, "--benchmark"), *layers, (self.pinned, "--set"), variant)
        given = {key: value for values, _ in layers for key, value in values.items()}
        choice = {key: value for key, value in given.items() if key in ("method", "trainable")}
        settings = starting_point(self.preset, order, choice, version)
        for values, where in layers:
            settings = settings.updated({**values, **choice}, where).fitted(order, where)
        return settings.with_own_weights(given)

    def _order(self, names: Sequence[str], where: str) -> Order:
        names = [member for name in names for member in expanded(name)]
        if not 1 <= len(names) <= MAX_TASKS:
            raise InputError(f"{where} names {len(names):,} tasks; give 1 to {MAX_TASKS:,}.")
        tasks = [self.source.find(name, where) for name in names]
        if (most := Counter(tasks).most_common(1)[0])[1] > 1:
            raise InputError(f"{where} names {most[0]} {most[1]} times; each task may come once.")
        order = Order.of(tasks)
        if self.pinned.get("method", "olora") == "olora" and "lambda1" not in self.pinned:
            _note_lost_schedule(order)
        return order


def on_an_order(arguments: StudyArguments) -> StudyArguments:
    """For commands that need no tasks named: an order with all 15 of the benchmark."""
    if arguments.order or arguments.tasks is not None:
        return arguments
    return replace(arguments, order=1 if arguments.benchmark == superni.NAME else 5)


def _note_lost_schedule(order: Order) -> None:
    """A published schedule belongs to exactly its order. Say so where one nearly applies."""
    for number, tasks in ORDERS.items():
        own, shared = published(Order.of(tasks)), min(len(tasks), len(order))
        if own != published(order) and shared > 2 and tasks[:shared] == order.tasks[:shared]:
            fitted = {key: list(stretched(values, len(order))) for key, values in own.items()}
            flags = " ".join(f"--set '{key}={values}'" for key, values in fitted.items())
            log.warning(
                "warning: these tasks start as order %d does, but its published schedule applies "
                "only to that order itself. Here it is λ1 = %g and λ2 = %g.\n"
                "To keep its values, and its stages: %s",
                *(number, *published(order).values(), flags.replace(", ", ",")),
            )


def _pinned(arguments: StudyArguments) -> dict[str, Any]:
    given = arguments.settings.items()
    pinned = {choose(key, SETTINGS, "setting", "--set"): value for key, value in given}
    if arguments.model is not None:
        pinned["model"] = arguments.model
    if arguments.method is not None:
        pinned["method"] = choose(arguments.method, METHODS, "method", "--method")
    Settings().updated(pinned, "--set")
    return pinned


def _results(arguments: StudyArguments) -> BundledFiles:
    files = BundledFiles(location := str(arguments.results or default_results()))
    if files.is_local:
        path = Path(files.root)
        if "working_dir_files" in path.parts:  # Where Ray unpacks --working-dir.
            raise InputError(
                f"--results: {location} lies in the job's temporary folder, which Ray deletes.\n"
                "Give an absolute path, or an s3:// or gs:// URI."
            )
        try:
            nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        except OSError as error:
            raise InputError(f"--results: {quote(location)}: {error.strerror}.") from None
        if not nearest.is_dir():
            raise InputError(f"--results: {nearest} is a file. Results go into a folder.")
    return files


def _folder(arguments: StudyArguments) -> Source | None:
    if arguments.data is not None:
        return open_source(str(arguments.data), "--data")
    folder = os.environ.get("OLORA_RAY_DATA")
    return open_source(folder, "OLORA_RAY_DATA") if folder else None


def _preset(arguments: StudyArguments, cluster: Cluster) -> tuple[str, str]:
    if arguments.preset:
        return arguments.preset, "from --preset"
    if name := os.environ.get("OLORA_RAY_PRESET"):
        return choose(name, PRESETS, "preset", "OLORA_RAY_PRESET"), "from OLORA_RAY_PRESET"
    if cluster.has_gpu:
        return "paper", "the cluster has a GPU"
    return "demo", "the cluster has no GPU"
