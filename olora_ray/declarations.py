"""The built-in settings, each declared once: its name, its rule and its default.

Validation, `--set`, search ranges and the tables' columns are derived from these classes.
docs/commands.md explains each setting.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from olora_ray.errors import suggest
from olora_ray.hashing import digest
from olora_ray.registry import CONSTRAINTS, METHODS, SETTINGS, Registry
from olora_ray.rules import (
    AFew,
    AnyNumberOf,
    Check,
    Count,
    Few,
    Flag,
    Group,
    Length,
    Name,
    Names,
    Positive,
    Rank,
    Rate,
    SettingSpec,
    Share,
    Text,
    Weight,
    after,
    limits,
)

T = TypeVar("T")

Precision = Literal["fp32", "bf16"]
Scoring = Literal["one_pass", "generate"]
Matrix = Literal["seen", "diagonal", "transfer"]
Norm = Literal["l1", "squared"]
Factor = Literal["A", "B"]
Retrieval = Literal["graph", "nearest", "random"]

_EACH_TASK = object()
PerTask = Annotated[T, _EACH_TASK]
"""A run has one value of it for all tasks, or one for each."""


def _registered(known: Registry[Any]) -> Check:
    def check(name: str) -> str:
        if name.casefold() not in known:
            hint = suggest(name, known).rstrip(".")
            raise ValueError(f"there is no such {known.kind}, built in or from --plugin. {hint}")
        return name.casefold()

    return after(check)


@dataclass(frozen=True)
class StatisticsRecipe:
    """How the statistics of a learned task are measured."""

    target_modules: tuple[str, ...]
    rows: int
    rank: int
    """How many leading directions of the inputs are kept."""

    def directions(self, side: str) -> int:
        """Gradients lie in far fewer directions than inputs do."""
        return self.rank if side == "inputs" else -(-self.rank // 4)

    @cached_property
    def id(self) -> str:
        return digest(self.target_modules, self.rows, self.rank)


@dataclass(frozen=True)
class StageSettings:
    """How one task is learned. The defaults are the published recipe without its penalties.

    A stage's id holds the values that differ from these defaults, so a default must never change.
    `metadata` says where a run's default or rule is another than a stage's.
    """

    lambda1: PerTask[Weight] = field(default=0.0, metadata={"default": 0.5})
    lambda2: PerTask[Weight] = 0.0
    rank: PerTask[Rank] = 8
    alpha: PerTask[float] = field(default=32.0, metadata={"default": None, "rule": Positive | None})
    learning_rate: PerTask[Positive] = 1e-3
    epochs: PerTask[AFew] = 1
    batch_size: PerTask[Count] = 64
    dropout: PerTask[Rate] = 0.1
    lora_dropout: PerTask[Rate] = 0.1
    max_grad_norm: PerTask[Positive] = 1.0
    target_modules: Names = ("q", "v")
    constraint: PerTask[Annotated[Text, _registered(CONSTRAINTS)]] = "olora"
    penalty: PerTask[Norm] = "l1"
    factor: PerTask[Factor] = "A"
    subspace_rank: PerTask[Rank] = 64
    update_norm: PerTask[Weight | None] = None
    trainable: Literal["lora", "full"] = "lora"
    replay_share: Share = 0.02
    fisher_rows: Count = 256
    temperature: Positive = 2.0
    prompt_length: Rank = 10
    pool_size: Rank = 10
    top_k: Rank = 4
    generation_weight: Weight = 0.25
    reduction: Rank = 16
    fusion_epochs: Few = 1
    fusion_rate: Positive = 5e-5
    experts: Rank = 10
    router_rank: Rank = 8
    capacity: Count | None = None
    skills: Few = 2
    memory_rows: Count = 512
    memory_use: Literal["replay", "demonstrations"] = "replay"
    retrieval: Retrieval = "graph"
    demonstrations: AFew = 2
    projection: PerTask[Literal["none", "nullspace", "inflora", "random"]] = "none"
    energy: PerTask[Annotated[float, limits(gt=0, le=1, strict=True)]] = 0.9
    statistics_rows: Count = 48
    statistics_rank: Rank = 160

    own: tuple[tuple[str, Any], ...] = field(default=(), kw_only=True)
    """The settings that the method or the constraint brought. They read as attributes too."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        own = {name: values.pop(name) for name in sorted(values) if SETTINGS[name].declared}
        return cls(**values, own=tuple(own.items()))

    def __getattr__(self, name: str) -> Any:
        if name not in SETTINGS or SETTINGS[name].group != "stage":
            raise AttributeError(f"a stage has no setting {name}")
        return dict(self.own).get(name, SETTINGS[name].default)

    def without(self, *names: str) -> Self:
        """A copy in which these settings are at their defaults."""
        defaults = {f.name: f.default for f in fields(self) if f.name in names}
        own = tuple(pair for pair in self.own if pair[0] not in names)
        return replace(self, **defaults, own=own)  # type: ignore[arg-type]

    @property
    def statistics(self) -> StatisticsRecipe:
        return StatisticsRecipe(self.target_modules, self.statistics_rows, self.statistics_rank)


@dataclass(frozen=True)
class _Start:
    """What a run starts from."""

    method: Annotated[Text, _registered(METHODS)] = "olora"
    encoder: Name = "sentence-transformers/all-MiniLM-L6-v2"
    extractor: Name = "google/flan-t5-base"
    model: Name = "google-t5/t5-large"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    train_rows: Count | None = None
    prelude: Name | None = None


@dataclass(frozen=True)
class PromptSettings:
    """How a row becomes tokens."""

    max_source_tokens: Length = 512
    max_target_tokens: Length = 50
    truncation: Literal["passage", "tail"] = "passage"
    name_dataset: Flag = True
    chat_template: Flag = False


@dataclass(frozen=True)
class _Measurement:
    """How a run is scored."""

    validation_rows: Count = 500
    test_rows: Count | None = None
    matrix: Matrix = "seen"
    scoring: Scoring = "one_pass"
    drift: Flag = False
    forecast: Flag = False
    watch: AnyNumberOf[Text] = ()
    watch_rows: Count | None = None


@dataclass(frozen=True)
class Execution:
    """How the work is laid on the hardware. None of it is part of a stage's id."""

    backend: Literal["deepspeed", "torch"] = "deepspeed"
    zero_stage: Annotated[int, limits(ge=0, le=3, strict=True)] = 2
    offload: Flag = False
    token_budget: Count | None = None
    gradient_checkpointing: Flag = False
    forward: Literal["auto", "stock"] = "auto"
    tf32: Flag = True

    @property
    def shards_model(self) -> bool:
        return self.backend == "deepspeed" and self.zero_stage == 3


def _specs(declared: type, group: Group) -> dict[str, SettingSpec]:
    return {
        f.name: SettingSpec(
            f.metadata.get("rule", f.type),
            f.metadata.get("default", f.default),
            _EACH_TASK in getattr(f.type, "__metadata__", ()),
            group,
        )
        for f in fields(declared)
        if not f.kw_only
    }


BUILT_IN = {
    **_specs(StageSettings, "stage"),
    **_specs(_Start, "run"),
    **_specs(PromptSettings, "run"),
    **_specs(_Measurement, "measurement"),
    **_specs(Execution, "hardware"),
}
SETTINGS.update(BUILT_IN)


@dataclass(frozen=True)
class SettingNames(Collection[str]):
    """The names of the settings that pass a test, among those registered at the time."""

    holds: Callable[[SettingSpec], bool]

    def __contains__(self, name: Any) -> bool:
        return name in SETTINGS and self.holds(SETTINGS[name])

    def __iter__(self) -> Iterator[str]:
        return (name for name, spec in SETTINGS.items() if self.holds(spec))

    def __len__(self) -> int:
        return sum(1 for _ in self)


PER_TASK = SettingNames(lambda spec: spec.per_task)
STAGE = SettingNames(lambda spec: spec.group == "stage")
MEASUREMENT = SettingNames(lambda spec: spec.group == "measurement")
EXECUTION = SettingNames(lambda spec: spec.group == "hardware")
BROUGHT = SettingNames(lambda spec: spec.declared is not None)
"""Those that came with a constraint, method, strategy or metric."""
HELPERS = ("encoder", "extractor")
"""The settings that name further models."""
