"""The run or export that `--after` names, and what a run that goes on from it must keep."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from olora_ray.data.orders import Order
from olora_ray.domain import ids
from olora_ray.domain.past import INITIAL, EarlierRun, Past, Protected
from olora_ray.domain.stage import ModelSpec
from olora_ray.methods import METHODS, method_class
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import PER_TASK, STAGE, StatisticsSettings
from olora_ray.store.stages import StageStore, weights_name
from olora_ray.utils.errors import InputError, quote

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

_OF_PROMPT = ("name_dataset", "chat_template", "truncation")
_MAY_CHANGE = ("statistics_rows", "statistics_rank", "statistics_damping")


@dataclass(frozen=True, eq=False)
class Imported:
    """The content of an export, which workers get through the store."""

    weights: bytes
    statistics: Mapping[str, bytes]
    """By the holder of each task."""
    settings: StatisticsSettings | None
    widths: Mapping[str, tuple[int, int]]
    """The outputs and inputs of each layer that it adapts."""


@dataclass(frozen=True, eq=False)
class Origin:
    """What a study goes on from."""

    given: str
    """The value of `--after` that means it from anywhere: a run's id, or a folder's full path."""
    past: Past
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    """Where the models are that the earlier run's settings name."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The earlier study's `preset`, and where its rows came from."""
    imported: Imported | None = None

    @property
    def run(self) -> EarlierRun:
        assert self.past.run is not None
        return self.past.run

    @property
    def is_export(self) -> bool:
        return self.imported is not None

    def past_in(self, precision: str) -> Past:
        """Return the past of a run that has this precision."""
        if precision == self.run.settings["precision"]:
            return self.past
        return replace(self.past, root=ids.root_in_precision(self.past.root, precision))

    def brings(self, one: Protected, settings: StatisticsSettings) -> bool:
        """Say whether it is an export that has these statistics of a task."""
        own = self.imported
        return own is not None and own.settings == settings and one.holder in own.statistics

    def supply(self, store: StageStore) -> None:
        """Put the content of an export into the store."""
        if (own := self.imported) is None:
            return
        if store.weights(INITIAL, self.past.checksum) is None:
            store.files.write(weights_name(INITIAL, self.past.checksum), own.weights)
        for holder, content in own.statistics.items():
            assert own.settings is not None
            store.save_statistics(holder, self.past.checksum, own.settings, content)

    def check_settings(self, settings: Settings, order: Order) -> None:
        """Refuse a run that would not be more of the same stream."""
        earlier, spec = self.run.settings, settings.method_spec
        if _family(settings.method) != _family(earlier["method"]):
            raise self._changed("method", settings.method)
        if spec.all_at_once:
            raise InputError(
                f"--after: {spec.title} learns all its tasks at once, so it cannot go on.\n"
                "Train it again, on the old tasks and the new ones together."
            )
        if settings.prelude:
            raise InputError(
                "prelude comes before the first task, so it cannot be set with --after.\n"
                f"To learn {settings.prelude} now, add it to --tasks."
            )
        learned = {task.name.casefold() for task in self.past.tasks if task.part != "protected"}
        for task in order.tasks:
            if task.casefold() in learned:
                raise InputError(
                    f"--after: {self.given} has learned {task} already, and each task may come "
                    "once.\nName only the new tasks. Give new rows of an old task another name."
                )
        if (spec.tag, method_class(_family(settings.method)).version) != self._method_version:
            raise InputError(
                f"--after: {self.given} used another version of the method {settings.method}, "
                "whose states this one may not read.\nGive --plugin the file that it used."
            )
        of_constraints = {n for c in settings.components[1:] for n in c.settings}
        whole_run = [n for n in STAGE if n not in PER_TASK and n not in of_constraints]
        fixed = [*whole_run, *_OF_PROMPT, *(["rank"] if "rank" in settings.constant else [])]
        for name in sorted(set(fixed) & earlier.keys() - {*settings.unused, *_MAY_CHANGE}):
            value = settings.rank[0] if name == "rank" else getattr(settings, name)
            if name != "target_modules" and value != earlier[name]:
                raise self._changed(name, value)
        if "alpha" in settings.constant:
            alpha = settings.stage(1).alpha
            if (
                alpha
                != settings.updated({"alpha": earlier["alpha"]}, "")
                .fitted(order, "")
                .stage(1)
                .alpha
            ):
                raise self._changed("alpha", alpha)

    def check_models(self, settings: Settings, models: Mapping[str, "ModelInfo"]) -> None:
        """Refuse other models than the earlier run's, and other layers of them."""
        versions, model = self.run.versions, models["model"]
        for name, own in models.items():
            if (revision := versions.get(f"{name}_revision")) not in (None, own.revision):
                raise InputError(
                    f"--after: {self.given} was trained with the {name} {self.run.settings[name]}"
                    f" ({revision[:7]}), but {own.name} ({own.revision[:7]}) has other weights.\n"
                    f"Leave {name} unset, or give the files that it was trained with."
                )
        if settings.chat_template and list(model.chat_frame) != versions["chat_frame"]:
            raise InputError(
                f"--after: {self.given} was trained with another chat template than {model.name} "
                "has now.\nPut that template back. An export of the run has it."
            )
        if "target_modules" not in settings.unused:
            theirs = self.run.settings["target_modules"]
            if set(model.targets(settings.target_modules)) != set(model.targets(theirs)):
                raise self._changed("target_modules", list(settings.target_modules))
        if self.imported:
            from olora_ray.runs.adapter_import import widths_of

            for name, widths in self.imported.widths.items():
                if widths_of(model.skeleton, name) != widths:
                    raise InputError(
                        f"--after: {self.given} adapts {quote(name)}, but {model.name} has no such "
                        f"layer of {widths[1]} inputs and {widths[0]} outputs.\nExport it again."
                    )

    @property
    def _method_version(self) -> tuple[str, int]:
        return self.run.versions["method_tag"], self.run.versions["method_version"]

    def _changed(self, name: str, value: object) -> InputError:
        earlier = self.run.settings[name]
        return InputError(
            f"--after: {name} is {quote(value)}, but {self.given} had "
            f"{'its default' if earlier is None else quote(earlier)}, and it holds for a whole "
            "stream.\nLeave it unset, and the new tasks get the earlier value."
        )


def _family(method: str) -> str:
    return (METHODS[method].stages_of if method in METHODS else None) or method
