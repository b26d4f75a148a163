"""From a command's arguments and the environment to its preset, data, store and settings."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.general import General
from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.orders import Order
from olora_ray.data.sources import Downloaded, Generated, Source, SuperNI, open_source
from olora_ray.domain import marks
from olora_ray.domain.examples import Split
from olora_ray.execution.backend import Backend
from olora_ray.methods import METHODS
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.limits import with_limits_of_own_tasks
from olora_ray.runs.origin import Origin
from olora_ray.runs.presets import BEYOND_T5, PRESETS, Preset, starting_point
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import HELPERS, SETTINGS
from olora_ray.store.bundle import BundledFiles
from olora_ray.store.files import location_or_default
from olora_ray.studies import after
from olora_ray.studies.arguments import StudyArguments
from olora_ray.studies.keywords import listed
from olora_ray.studies.orders import OrderChoice, find_orders, warn_of_lost_schedule
from olora_ray.utils.errors import InputError, choose, quote

Layer = tuple[Mapping[str, Any], str]
"""Some settings, and the file or flag that they come from."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """Everything that the user has chosen for the runs of a study, with the defaults filled in."""

    arguments: StudyArguments
    backend: Backend
    preset_name: str
    data_folder: str | None
    source: WithDerivedTasks
    files: BundledFiles
    pinned: dict[str, Any]
    """The settings of `--set`, `--model` and `--method`, which win over every file."""
    origin: Origin | None = None
    """What `--after` names."""

    @classmethod
    def of(cls, arguments: StudyArguments, backend: Backend) -> Self:
        """Check the arguments, fill in their defaults, and say which preset applies."""
        pinned = _pinned(arguments, backend)
        files = _store(arguments)
        if not arguments.dry_run:
            backend.warm_up()
        if origin := after.find_origin(arguments, files):
            arguments = after.with_inputs_of(origin, arguments)
            _drop_protected(pinned, origin)
        folder, source = _data_folder(arguments)
        if source is None and arguments.benchmark == superni.NAME:
            source = SuperNI()
        name, reason = _preset(arguments, backend, has_data=source is not None)
        if source is None:
            source = Generated() if PRESETS[name].generated else Downloaded()
        log.info("Preset %s (%s): %s.", name, reason, PRESETS[name].summary)
        inputs = cls(
            arguments, backend, name, folder, WithDerivedTasks(source), files, pinned, origin
        )
        if source.name == "generated":
            log.info("The tasks are generated stand-ins, so their numbers are not findings.")
        elif inputs.caveat:
            log.info(
                "The model is a toy that was never pretrained, so its numbers are not findings."
            )
        return inputs

    @property
    def preset(self) -> Preset:
        return PRESETS[self.preset_name]

    @property
    def caveat(self) -> str:
        """The words that a heading needs if its numbers come from generated data or a toy."""
        earlier = self.origin.run.settings if self.origin else self.preset.settings
        model = self.pinned.get("model", earlier.get("model"))
        return marks.in_brackets(marks.mark_of([self.source.name], [model]))

    def record(self) -> dict[str, Any]:
        """Return the keywords that say where the study's rows and code came from.

        The study's record keeps them, since a run's own row lacks them and a replay needs them.
        """
        given = self.arguments
        paths: dict[str, Any] = {"data": self.data_folder, "general": given.general}
        paths |= {"init_adapter": given.init_adapter}
        values: dict[str, Any] = {"preset": self.preset_name, "benchmark": given.benchmark}
        values |= {name: absolute(path) for name, path in paths.items() if path}
        values["after"] = given.after
        plugins = map(str, listed(given.plugins))
        values["plugins"] = [absolute(name) if name.endswith(".py") else name for name in plugins]
        return {name: value for name, value in values.items() if value}

    @cached_property
    def datasets(self) -> Datasets:
        general = self.arguments.general
        known = self.origin.models if self.origin else {}
        named = {str(self.pinned.get(name)) for name in ("model", *HELPERS)}
        # A folder that is named now may have the earlier one's name, but other weights.
        models = {name: own for name, own in known.items() if not (own.is_folder and name in named)}
        return Datasets(
            self.source, General(Path(general).expanduser() if general else None), models
        )

    def seeds(self, default: Sequence[int] | None = None) -> list[int]:
        """Return those of `--seed`, or else `default`, the earlier run's seed, or 1."""
        usual = self.origin.run.seed if self.origin else 1
        return listed(self.arguments.seed) or listed(default) or [usual]

    def orders(self, default: OrderChoice | None = None) -> list[Order]:
        """Return the orders that the arguments name, or else those of `default`."""
        orders = find_orders(
            OrderChoice.of(self.arguments) or default, self.source, self.arguments.benchmark
        )
        method = METHODS[self.pinned.get("method", SETTINGS["method"].default)]
        if method.published_schedules and "lambda1" not in self.pinned and not self.origin:
            for order in orders:
                warn_of_lost_schedule(order)
        return orders

    def task_without_test(self, orders: Sequence[Order]) -> str | None:
        """Return the first task that has no test rows, or None."""
        tasks = (task for order in orders for task in order.tasks)
        return next((task for task in tasks if not self.source.has_test(task)), None)

    def splits(self, orders: Sequence[Order], settings: Settings) -> tuple[Split, ...]:
        """Decide what the runs of `train` and `ablate` are scored on."""
        if task := self.task_without_test(orders):
            log.info("%s has no test rows, so runs are scored on validation alone.", task)
            return ("validation",)
        return ("validation", "test") if settings.validation_rows else ("test",)

    def settings(
        self, order: Order, *layers: Layer, version: str = "paper", variant: Layer = ({}, "")
    ) -> Settings:
        """Apply to the preset the run of `--after`, each of `layers`, `--set` and a plan's variant.

        Args:
            version: which of O-LoRA's published schedules to start from.
        """
        lengths = superni.SETTINGS if self.arguments.benchmark == superni.NAME else {}
        fixed = self.backend.fixed_settings, "--local"
        layers = ((lengths, "--benchmark"), *layers, (self.pinned, "--set"), variant, fixed)
        given = {key: value for values, _ in layers for key, value in values.items()}
        earlier: dict[str, Any] = {}
        if self.origin:
            overruled = given | ({} if version == "paper" else published(order, version))
            earlier, kept = after.inherited(self.origin, self.preset_name, self.preset, overruled)
            layers = ((earlier, f"--after {self.origin.given}"), *layers)
            given |= {name: earlier[name] for name in kept}
        # These two decide the defaults of the others, so they are known before any layer applies.
        choice = {k: v for k, v in (earlier | given).items() if k in ("method", "trainable")}
        settings = starting_point(self.preset, order, choice, version)
        for values, where in layers:
            if values:
                settings = settings.updated({**values, **choice}, where).fitted(order, where)
        later = self.preset.for_constraints(settings.constraint) | self._for_model(settings)
        later = {key: value for key, value in later.items() if key not in given | earlier}
        settings = settings.updated(later, "").fitted(order, "").with_own_weights(given)
        return with_limits_of_own_tasks(settings, order, self.datasets, given)

    def _for_model(self, settings: Settings) -> dict[str, Any]:
        """Return what replaces those of the preset's values that suit only T5."""
        if settings.method not in BEYOND_T5.keys() & self.preset.by_method.keys():
            return {}
        is_t5 = self.datasets.model(settings.model).is_of_t5_family
        return {} if is_t5 else BEYOND_T5[settings.method]


def absolute(path: str | Path) -> str:
    """Return a path that means the same from any working folder."""
    return os.path.realpath(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser can raise)


def _pinned(arguments: StudyArguments, backend: Backend) -> dict[str, Any]:
    given = arguments.settings.items()
    pinned = {choose(key, SETTINGS, "setting", "--set"): value for key, value in given}
    if arguments.model is not None:
        pinned["model"] = arguments.model
    if arguments.method is not None:
        pinned["method"] = choose(arguments.method, METHODS, "method", "--method")
    checked = Settings().updated(pinned, "--set")
    if "method" in pinned:
        pinned["method"] = checked.method
    check_fixed_settings(pinned, backend)
    return pinned


def _drop_protected(pinned: dict[str, Any], origin: Origin) -> None:
    """Take out of `protect` the tasks that the earlier run protects, whose rows may be gone."""
    done = {t.casefold() for p in origin.past.protected if not p.was_learned for t in p.tasks}
    if "protect" in pinned:
        names = Settings().updated({"protect": pinned.pop("protect")}, "--set").protect
        if new := [name for name in names if name.casefold() not in done]:
            pinned["protect"] = new


def check_fixed_settings(pinned: Mapping[str, Any], backend: Backend) -> None:
    """Refuse a `--set` that the back end would override."""
    for name, value in backend.fixed_settings.items():
        if pinned.get(name, value) != value:
            raise InputError(
                f"--set: {name} is {quote(pinned[name])}, but --local always has {name}={value}.\n"
                "Leave out one of the two."
            )


def _store(arguments: StudyArguments) -> BundledFiles:
    location = location_or_default(arguments.results)
    files = BundledFiles(location)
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


def _data_folder(arguments: StudyArguments) -> tuple[str, Source] | tuple[None, None]:
    if arguments.data is not None:
        return str(arguments.data), open_source(str(arguments.data), "--data")
    if folder := os.environ.get("OLORA_RAY_DATA"):
        return folder, open_source(folder, "OLORA_RAY_DATA")
    return None, None


def _preset(arguments: StudyArguments, backend: Backend, *, has_data: bool) -> tuple[str, str]:
    """Return the preset's name, and the reason for it."""
    if arguments.preset:
        return arguments.preset, "from --preset"
    if name := os.environ.get("OLORA_RAY_PRESET"):
        return choose(name, PRESETS, "preset", "OLORA_RAY_PRESET"), "from OLORA_RAY_PRESET"
    place = "this machine" if arguments.local else "the cluster"
    if backend.has_gpu:
        return "paper", f"{place} has a GPU"
    # The demo's toy model knows only the words of its generated tasks.
    return "small" if has_data else "demo", f"{place} has no GPU"
