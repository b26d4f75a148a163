"""Every setting, with its rule and its default. The defaults are the published recipe."""

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictStr, model_validator

from olora_ray.data.catalogue import Order
from olora_ray.data.prompts import PromptSettings
from olora_ray.errors import InputError, suggest
from olora_ray.methods import LORA, METHODS, About, forms
from olora_ray.methods.constraints import CONSTRAINTS
from olora_ray.recipe import (
    Execution,
    Factor,
    MemoryUse,
    Norm,
    Projection,
    Retrieval,
    Scoring,
    StageSettings,
    Trainable,
)
from olora_ray.settings.limits import MAX_RANK, MAX_TOKENS
from olora_ray.store.tables import METHOD_COLUMNS, PER_TASK_COLUMNS
from olora_ray.yaml_files import Strict, validate

ALPHA_PER_RANK = 4

T = TypeVar("T")


def _as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _one_of(what: str, known: Collection[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name.casefold() not in known:
            raise ValueError(f"there is no such {what}. {suggest(name, known).rstrip('.')}")
        return name.casefold()

    return AfterValidator(check)


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_tuple), Field(min_length=1)]
_Weight = Annotated[float, Field(ge=0, strict=True)]
_Positive = Annotated[float, Field(gt=0, strict=True)]
_Rate = Annotated[float, Field(ge=0, lt=1, strict=True)]
_Count = Annotated[int, Field(ge=1, le=10**9, strict=True)]
_Rank = Annotated[int, Field(ge=1, le=MAX_RANK, strict=True)]
_Few = Annotated[int, Field(ge=0, le=1000, strict=True)]
_Name = Annotated[StrictStr, Field(min_length=1)]
_Tokens = Annotated[int, Field(ge=1, le=MAX_TOKENS, strict=True)]
_Names = Annotated[OneOrMore[StrictStr], AfterValidator(lambda names: tuple(sorted(set(names))))]

Matrix = Literal["seen", "diagonal", "transfer"]


class Settings(Strict):
    """Everything about a run but its order and seed. docs/commands.md explains each."""

    # One value for all tasks, or one for each.
    lambda1: OneOrMore[_Weight] = (0.5,)
    lambda2: OneOrMore[_Weight] = (0.0,)
    rank: OneOrMore[_Rank] = (8,)
    alpha: OneOrMore[_Positive | None] = (None,)
    learning_rate: OneOrMore[_Positive] = (1e-3,)
    epochs: OneOrMore[Annotated[int, Field(ge=1, le=1000, strict=True)]] = (1,)
    batch_size: OneOrMore[_Count] = (64,)
    dropout: OneOrMore[_Rate] = (0.1,)
    lora_dropout: OneOrMore[_Rate] = (0.1,)
    max_grad_norm: OneOrMore[_Positive] = (1.0,)
    constraint: OneOrMore[Annotated[StrictStr, _one_of("constraint", CONSTRAINTS)]] = ("olora",)
    penalty: OneOrMore[Norm] = ("l1",)
    factor: OneOrMore[Factor] = ("A",)
    subspace_rank: OneOrMore[_Rank] = (64,)
    update_norm: OneOrMore[_Weight | None] = (None,)
    projection: OneOrMore[Projection] = (StageSettings.projection,)
    energy: OneOrMore[Annotated[float, Field(gt=0, le=1, strict=True)]] = (StageSettings.energy,)

    # The method, and what only some methods have.
    method: Annotated[StrictStr, _one_of("method", METHODS)] = "olora"
    trainable: Trainable = StageSettings.trainable
    replay_share: Annotated[float, Field(ge=0, le=1, strict=True)] = StageSettings.replay_share
    fisher_rows: _Count = StageSettings.fisher_rows
    temperature: _Positive = StageSettings.temperature
    prompt_length: _Rank = StageSettings.prompt_length
    pool_size: _Rank = StageSettings.pool_size
    top_k: _Rank = StageSettings.top_k
    generation_weight: _Weight = StageSettings.generation_weight
    reduction: _Rank = StageSettings.reduction
    fusion_epochs: _Few = StageSettings.fusion_epochs
    fusion_rate: _Positive = StageSettings.fusion_rate
    experts: _Rank = StageSettings.experts
    router_rank: _Rank = StageSettings.router_rank
    capacity: _Count | None = StageSettings.capacity
    skills: _Few = StageSettings.skills
    memory_rows: _Count = StageSettings.memory_rows
    memory_use: MemoryUse = StageSettings.memory_use
    retrieval: Retrieval = StageSettings.retrieval
    demonstrations: Annotated[_Few, Field(ge=1)] = StageSettings.demonstrations
    statistics_rows: _Count = StageSettings.statistics_rows
    statistics_rank: _Rank = StageSettings.statistics_rank
    encoder: _Name = "sentence-transformers/all-MiniLM-L6-v2"
    extractor: _Name = "google/flan-t5-base"

    # What is trained.
    model: _Name = "google-t5/t5-large"
    target_modules: _Names = ("q", "v")
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    train_rows: _Count | None = None
    max_source_tokens: _Tokens = 512
    max_target_tokens: _Tokens = 50
    truncation: Literal["passage", "tail"] = "passage"
    name_dataset: StrictBool = True
    prelude: _Name | None = None

    # How it is measured.
    validation_rows: _Count = 500
    test_rows: _Count | None = None
    matrix: Matrix = "seen"
    scoring: Scoring = "one_pass"
    drift: StrictBool = False
    forecast: StrictBool = False
    watch: Annotated[tuple[StrictStr, ...], BeforeValidator(_as_tuple)] = ()
    watch_rows: _Count | None = None

    # How it is laid on the hardware.
    backend: Literal["deepspeed", "torch"] = "deepspeed"
    zero_stage: Annotated[int, Field(ge=0, le=3, strict=True)] = 2
    offload: StrictBool = False
    token_budget: _Count | None = None
    gradient_checkpointing: StrictBool = False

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
        if self.prelude and self.about.needs_task_id and self.about.last_state_only:
            raise ValueError(f"{self.method} starts each task afresh, so a prelude would be lost")
        if self.drift and self.about.routes:
            raise ValueError(f"{self.method} has no one model whose states drift=true could follow")
        if self.forecast and not self._has_one_lora_a_stage:
            raise ValueError(
                f"forecast=true weighs a change to a LoRA that answers all tasks, which "
                f"{self.method} does not make" + " with trainable=full" * self.trains_all
            )
        return self

    @property
    def about(self) -> About:
        return METHODS[self.method]

    @property
    def _has_one_lora_a_stage(self) -> bool:
        about = self.about
        others = about.routes, about.own_layers, about.needs_task_id, about.all_at_once
        return "rank" not in self.unused and not any(others)

    @property
    def form(self) -> str:
        """The constraint that is at work, in words. Empty for a method that has none to choose."""
        return "" if "constraint" in self.unused else forms.name_of(dict(self))

    @property
    def is_olora(self) -> bool:
        """Whether its form is the published one, whatever its weights."""
        return all(set(getattr(self, name)) == {value} for name, value in forms.OLORA.items())

    @property
    def keeps_statistics(self) -> bool:
        return "constraint" not in self.unused and forms.keeps_statistics(dict(self))

    @property
    def caveat(self) -> str:
        return forms.caveat(self.about.caveat, self.keeps_statistics)

    @property
    def own_weight(self) -> float | None:
        """The default λ1 of the constraint, unless it goes by O-LoRA's published values."""
        return CONSTRAINTS[self.constraint[-1]].weight

    def with_own_weights(self, given: Collection[str]) -> Self:
        """Where a constraint has a λ1 of its own, that and λ2 = 0, unless they are `given`.

        The published values belong to O-LoRA's penalty. These settings must be fitted.
        """
        weights = [CONSTRAINTS[name].weight for name in self.constraint]
        own = {"lambda1": weights, "lambda2": [weight and 0.0 for weight in weights]}
        changes = {
            name: tuple(old if new is None else new for old, new in pairs)
            for name in own.keys() - set(given)
            for pairs in [zip(getattr(self, name), own[name], strict=True)]
        }
        return self.model_copy(update=changes)

    @property
    def trains_all(self) -> bool:
        return "trainable" in self.about.uses and self.trainable == "full"

    @property
    def shows_rows(self) -> bool:
        return "memory_use" in self.about.uses and self.memory_use == "demonstrations"

    @property
    def helpers(self) -> list[str]:
        """The settings that name further models, and are in use."""
        idle = {"graph": (), "nearest": ("extractor",), "random": HELPERS}[self.retrieval]
        idle = idle if "retrieval" in self.about.uses else ()
        return [name for name in HELPERS if name in self.about.uses and name not in idle]

    @property
    def unused(self) -> set[str]:
        """The settings that belong to other methods."""
        return _OPTIONAL.difference(self.about.uses).union(LORA if self.trains_all else ())

    @property
    def constant(self) -> list[str]:
        """The per-task settings that cannot differ between tasks under this method."""
        shape = ("rank", "alpha") if self.about.last_state_only else ()
        names = PER_TASK if self.about.all_at_once else shape
        return [name for name in names if name not in self.unused]

    def check_used(self, names: Iterable[str], where: str) -> None:
        for name in self.unused.intersection(names):
            full = " with trainable=full" if self.trains_all and name in LORA else ""
            users = ", ".join(key for key, about in METHODS.items() if name in about.uses)
            raise InputError(
                f"{where}: {name} has no effect on {self.method}{full}.\nIt belongs to: {users}."
            )

    def updated(self, changes: Mapping[str, Any], where: str) -> Self:
        """A validated copy. `where` names the file or flag that the changes came from."""
        return validate(type(self), {**dict(self), **changes}, where, "setting")

    def fitted(self, order: Order, where: str) -> Self:
        """A copy in which every per-task setting has one value for each task of `order`."""
        lists = {}
        for name in PER_TASK:
            values = getattr(self, name)
            if len(values) not in (1, len(order)):
                raise InputError(
                    f"{where}: {name} has {len(values)} values, but {order} has {len(order)} "
                    "tasks.\nGive one value per task, or a single one for all of them."
                )
            lists[name] = values * (len(order) // len(values))
        return self.model_copy(update=lists)

    def at(self, position: int) -> dict[str, Any]:
        """The per-task settings at a position, counted from 1, of fitted settings."""
        return {name: getattr(self, name)[position - 1] for name in PER_TASK}

    def changed_at(self, position: int, changes: Mapping[str, Any], where: str) -> Self:
        """Fitted settings, with other values for one task."""
        lists = {name: list(getattr(self, name)) for name in changes}
        for name, value in changes.items():
            lists[name][position - 1] = value
        return self.updated(lists, where)

    def stage(self, position: int) -> StageSettings:
        values = self.at(position) | {name: getattr(self, name) for name in METHOD_COLUMNS}
        values["alpha"] = float(values["alpha"] or ALPHA_PER_RANK * values["rank"])
        values["target_modules"], unused = self.target_modules, self.unused
        return StageSettings(**{name: values[name] for name in values if name not in unused})

    def prompts(self) -> PromptSettings:
        return PromptSettings(
            self.max_source_tokens, self.max_target_tokens, self.truncation, self.name_dataset
        )

    def recipe(self) -> dict[str, Any]:
        """All but the hardware. Defaults are left out, so that a new setting renames no study."""
        default, idle = type(self)(), self.unused.union(EXECUTION)
        later = PER_TASK[PER_TASK.index("projection") :]  # Names hold the lists before it in full.
        idle |= {n for n in later if set(getattr(self, n)) == set(getattr(default, n))}
        return {n: v for n, v in self if n not in idle and v != getattr(default, n)}

    def execution(self) -> Execution:
        return Execution(**{name: getattr(self, name) for name in EXECUTION})


PER_TASK = tuple(PER_TASK_COLUMNS)
MEASUREMENT = (
    *("validation_rows", "test_rows", "matrix", "scoring"),
    *("drift", "forecast", "watch", "watch_rows"),
)
HELPERS = ("encoder", "extractor")
EXECUTION = tuple(Execution.__dataclass_fields__)
_OPTIONAL = {name for about in METHODS.values() for name in about.uses}
