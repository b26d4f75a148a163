"""The settings of one run, checked alone and against each other."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import create_model, model_validator

from olora_ray.data.orders import Order
from olora_ray.domain.ids import named_settings
from olora_ray.methods import forms, optional_settings
from olora_ray.plugins.registry import CONSTRAINTS, METHODS, Registry
from olora_ray.plugins.specs import LORA, Component, MethodSpec
from olora_ray.settings.declarations import (
    COMPONENT_SETTINGS,
    EXECUTION,
    HELPERS,
    PER_TASK,
    SETTINGS,
    STAGE,
    Execution,
    PromptSettings,
    StageSettings,
)
from olora_ray.settings.rules import OneOrMore, SettingSpec, after
from olora_ray.utils.errors import InputError, suggest
from olora_ray.utils.yaml_files import Strict, validate

ALPHA_PER_RANK = 4

_NAMES_A_COMPONENT: dict[str, Registry[Any]] = {"constraint": CONSTRAINTS, "method": METHODS}


class Settings(Strict):
    """Everything about a run but its order and seed.

    It has an attribute for each registered setting. A per-task setting is a tuple. Settings
    are *fitted* to an order once each of those tuples has one value for each task.
    """

    def __new__(cls, **values: Any) -> Any:
        return super().__new__(_with_fields(*SETTINGS.items()) if cls is Settings else cls)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @model_validator(mode="after")
    def _offload_needs_zero(self) -> Self:
        if self.offload and (self.backend == "torch" or self.zero_stage == 0):
            raise ValueError("offload=true needs backend=deepspeed and a zero_stage from 1 to 3")
        return self

    @model_validator(mode="after")
    def _fits_the_method(self) -> Self:
        for name in self.constant:
            if len(set(getattr(self, name))) > 1:
                raise ValueError(f"{name} must be the same for all tasks under {self.method}")
        if self.top_k > self.pool_size:
            raise ValueError(f"top_k is {self.top_k}, but pool_size is only {self.pool_size}")
        if self.trains_all and self.precision == "bf16":
            raise ValueError(
                f"{self.method} trains all weights, whose small changes precision=bf16 would round "
                "away. Use fp32, or trainable=lora"
            )
        if self.prelude and self.method_spec.needs_task_id and self.method_spec.last_state_only:
            raise ValueError(f"{self.method} starts each task afresh, so a prelude would be lost")
        if self.drift and self.method_spec.routes:
            raise ValueError(f"{self.method} has no one model whose states drift=true could follow")
        if self.forecast and not self.has_one_lora:
            full = " with trainable=full" if self.trains_all else ""
            raise ValueError(
                "forecast=true weighs a change to a LoRA that answers all tasks, which "
                f"{self.method} does not make{full}"
            )
        return self

    @property
    def method_spec(self) -> MethodSpec:
        return METHODS[self.method]

    @property
    def has_one_lora(self) -> bool:
        """Whether the model is one sum of LoRAs, as statistics and forecasts require."""
        spec = self.method_spec
        others = spec.routes, spec.own_layers, spec.needs_task_id, spec.all_at_once
        return "rank" not in self.unused and not any(others)

    @property
    def form(self) -> str:
        """The name of the constraint at work. Empty for a method that has none to choose."""
        return "" if "constraint" in self.unused else forms.name_of(dict(self))

    @property
    def is_olora(self) -> bool:
        """Whether the constraint is O-LoRA's in its published form, whatever its weights."""
        return all(set(getattr(self, name)) == {value} for name, value in forms.OLORA.items())

    @property
    def keeps_statistics(self) -> bool:
        """Whether the constraint or projection needs the statistics of the old tasks."""
        return "constraint" not in self.unused and forms.keeps_statistics(dict(self))

    @property
    def protected(self) -> tuple[str, ...]:
        """The value of `protect`, under a method that has it."""
        return () if "protect" in self.unused else self.protect

    @property
    def has_long_answers(self) -> bool:
        """Whether it reads rows that are never scored, whose answers may be as long as prompts."""
        return bool(self.prelude or self.protected)

    @property
    def caveat(self) -> str:
        """The advantages that this run is given over other methods, in words."""
        return forms.caveat(self.method_spec.caveat, self.keeps_statistics)

    @property
    def own_weight(self) -> float | None:
        """The constraint's default λ1. None if it goes by O-LoRA's published values."""
        return CONSTRAINTS[self.constraint[-1]].weight

    def with_own_weights(self, given: Collection[str]) -> Self:
        """Return a copy in which each constraint with a default λ1 has that value, and λ2 = 0.

        The published values suit only O-LoRA's penalty. The settings must be fitted.

        Args:
            given: the names of the settings that the user gave, which are left as they are.
        """
        weights = [CONSTRAINTS[name].weight for name in self.constraint]
        own = {"lambda1": weights, "lambda2": [0.0 if weight else weight for weight in weights]}
        changes = {}
        for name in own.keys() - set(given):
            pairs = zip(getattr(self, name), own[name], strict=True)
            changes[name] = tuple(old if new is None else new for old, new in pairs)
        return self.model_copy(update=changes)

    @property
    def trains_all(self) -> bool:
        """Whether all of the model's weights are trained, and no adapter."""
        return "trainable" in self.method_spec.uses and self.trainable == "full"

    @property
    def shows_rows(self) -> bool:
        """Whether stored rows go into the prompt as demonstrations."""
        return "memory_use" in self.method_spec.uses and self.memory_use == "demonstrations"

    @property
    def helpers(self) -> list[str]:
        """The settings that name further models, and are in use."""
        idle = {"graph": (), "nearest": ("extractor",), "random": HELPERS}[self.retrieval]
        idle = idle if "retrieval" in self.method_spec.uses else ()
        return [name for name in HELPERS if name in self.method_spec.uses and name not in idle]

    @property
    def unused(self) -> set[str]:
        """The settings that belong to other methods."""
        spec = self.method_spec
        unused = {*(optional_settings() - set(spec.uses)), *(LORA if self.trains_all else ())}
        others = [*METHODS.values(), *(CONSTRAINTS.values() if "constraint" in unused else ())]
        return unused.union(*(other.settings for other in others)).difference(spec.settings)

    @property
    def components(self) -> list[Component]:
        """The method, and the constraints that these settings name."""
        named = () if "constraint" in self.unused else dict.fromkeys(self.constraint)
        return [self.method_spec, *(CONSTRAINTS[name] for name in named)]

    @property
    def constant(self) -> list[str]:
        """The per-task settings that cannot differ between tasks under this method."""
        shape = ("rank", "alpha") if self.method_spec.last_state_only else ()
        names = PER_TASK if self.method_spec.all_at_once else shape
        return [name for name in names if name not in self.unused]

    def check_used(self, names: Iterable[str], where: str) -> None:
        """Refuse any of these settings that the method does not have."""
        idle = self.unused.intersection(names)
        if not idle:
            return
        name = min(idle)
        full = " with trainable=full" if self.trains_all and name in LORA else ""
        users = ", ".join(
            key
            for key, spec in (*METHODS.items(), *CONSTRAINTS.items())
            if name in spec.settings or (isinstance(spec, MethodSpec) and name in spec.uses)
        )
        raise InputError(
            f"{where}: {name} has no effect on {self.method}{full}.\nIt belongs to: {users}."
        )

    def updated(self, changes: Mapping[str, Any], where: str) -> Self:
        """Return a validated copy. `where` names the file or flag that the changes came from."""
        model: Any = _with_fields(*SETTINGS.items())
        settings: Self = validate(model, {**dict(self), **changes}, where, "setting")
        return settings

    def fitted(self, order: Order, where: str) -> Self:
        """Return a copy in which every per-task setting has one value for each task of `order`.

        An unset `optimizer` becomes the method's own.
        """
        lists = {}
        for name in PER_TASK:
            values = getattr(self, name)
            if len(values) not in (1, len(order)):
                raise InputError(
                    f"{where}: {name} has {len(values)} values, but {order} has {len(order)} "
                    "tasks.\nGive one value per task, or a single one for all of them."
                )
            lists[name] = values * (len(order) // len(values))
        own = self.method_spec.own_optimizer
        lists["optimizer"] = tuple(name or own for name in lists["optimizer"])
        return self.model_copy(update=lists)

    def at(self, position: int) -> dict[str, Any]:
        """Return the per-task values at a position, counted from 1. `self` must be fitted."""
        return {name: getattr(self, name)[position - 1] for name in PER_TASK}

    def changed_at(self, position: int, changes: Mapping[str, Any], where: str) -> Self:
        """Return a copy with other values for one task. `self` must be fitted."""
        lists = {name: list(getattr(self, name)) for name in changes}
        for name, value in changes.items():
            lists[name][position - 1] = value
        return self.updated(lists, where)

    def stage(self, position: int) -> StageSettings:
        """Return what the stage at a position trains with. `self` must be fitted."""
        values = {name: getattr(self, name) for name in STAGE} | self.at(position)
        values["alpha"] = float(values["alpha"] or ALPHA_PER_RANK * values["rank"])
        if values["optimizer"] == self.method_spec.own_optimizer:
            values["optimizer"] = None
        own = *self.method_spec.settings, *CONSTRAINTS[values["constraint"]].settings
        idle = self.unused.union(name for name in COMPONENT_SETTINGS if name not in own)
        return StageSettings.of(**{name: values[name] for name in values if name not in idle})

    def prompts(self) -> PromptSettings:
        return PromptSettings(**{f.name: getattr(self, f.name) for f in fields(PromptSettings)})

    def execution(self) -> Execution:
        return Execution(**{name: getattr(self, name) for name in EXECUTION})

    def named(self) -> dict[str, Any]:
        """Return the settings that name a study: those in use that are not at their default."""
        idle = self.unused.union(EXECUTION)
        if set(self.optimizer) == {self.method_spec.own_optimizer}:
            idle.add("optimizer")
        in_use = {name: value for name, value in self if name not in idle}
        return named_settings(in_use, defaults=dict(Settings()))


@lru_cache(maxsize=8)
def _with_fields(*settings: tuple[str, SettingSpec]) -> type[Settings]:
    """Make the subclass of `Settings` that has a field for each of these."""
    declared: dict[str, Any] = {}
    for name, spec in settings:
        rule = spec.rule
        if name in _NAMES_A_COMPONENT:
            rule = Annotated[rule, after(partial(_registered_name, _NAMES_A_COMPONENT[name]))]
        if spec.per_task:
            declared[name] = OneOrMore[rule], (spec.default,)  # type: ignore[valid-type]
        else:
            declared[name] = rule, spec.default
    return create_model("Settings", __base__=Settings, **declared)


def _registered_name(known: Registry[Any], name: str) -> str:
    if name.casefold() not in known:
        hint = suggest(name, known).rstrip(".")
        raise ValueError(f"there is no such {known.kind}, built in or from --plugin. {hint}")
    return name.casefold()
