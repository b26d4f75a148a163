"""The built-in settings, each declared once: its name, rule, default and meaning.

Validation, `--set`, search ranges, the tables' columns, what analysis holds equal, and the
reference in the manual all derive from these classes. To add a setting, add a field.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self, TypeVar

from olora_ray.settings.rules import (
    AnyNumberOf,
    Count,
    CountOrZero,
    DropoutRate,
    Flag,
    Name,
    Names,
    NonNegative,
    OneTo1000,
    Positive,
    PositiveShare,
    Rank,
    Scope,
    SettingSpec,
    Share,
    Text,
    TokenCount,
    ZeroTo1000,
    limits,
)

T = TypeVar("T")

Precision = Literal["fp32", "bf16"]
Scoring = Literal["one_pass", "generate"]
Matrix = Literal["seen", "diagonal", "sampled", "transfer"]
Norm = Literal["l1", "squared"]
Factor = Literal["A", "B"]
Projection = Literal["none", "nullspace", "inflora", "random"]
Retrieval = Literal["graph", "nearest", "random"]
OptimizerName = Literal["adamw", "adafactor", "sgd"]

ALL_LINEAR = "all-linear"
"""As in PEFT, the target that stands for every linear layer but the output head."""

_EACH_TASK = object()
PerTask = Annotated[T, _EACH_TASK]
"""Marks a setting that takes one value for all tasks, or a list with one for each."""


def setting(default: Any, help: str, **differences: Any) -> Any:
    """Declare a setting.

    Args:
        help: what it means, for the reference in the manual.
        differences: fields of `SettingSpec` that do not follow from the declaration.
            `run_default` is the default of a run, where it differs from that of a stage.
    """
    return field(default=default, metadata={"help": help, **differences})


@dataclass(frozen=True)
class StatisticsSettings:
    """How the statistics of a learned task are measured."""

    target_modules: tuple[str, ...]
    rows: int
    rank: int
    """How many leading directions of the inputs are kept."""
    damping: float = 0.0
    """The weight of a logit's mean squared change, beside the Fisher."""

    def directions(self, side: str) -> int:
        """Return how many directions to keep. Gradients lie in far fewer than inputs do."""
        return self.rank if side == "inputs" else -(-self.rank // 4)


@dataclass(frozen=True)
class StageSettings:
    """How one task is learned. The defaults are the published recipe without its penalties.

    A stage's id hashes the values that differ from these defaults, so a default must never
    change. Put a better default into a preset instead.
    """

    lambda1: PerTask[NonNegative] = setting(
        0.0,
        "The weight of the `constraint`. Under EWC, LwF and LFPT5, the weight of their own term.",
        run_default=0.5,
    )
    lambda2: PerTask[NonNegative] = setting(0.0, "The weight of the penalty on the adapter's size.")
    rank: PerTask[Rank] = setting(8, "The rank of the new adapter, up to 4,096.")
    alpha: PerTask[float] = setting(
        32.0,
        "The adapter is scaled by alpha / rank. Left unset, it is 4 × rank.",
        run_default=None,
        rule=Positive | None,
    )
    learning_rate: PerTask[Positive] = setting(1e-3, "The learning rate at its peak.")
    lr_schedule: PerTask[Literal["constant", "linear", "cosine"]] = setting(
        "constant", "Whether the rate stays at its peak, or falls toward 0 by the task's end."
    )
    warmup: PerTask[Share] = setting(
        0.0, "The share of the task's steps, from 0 to 1, in which the rate rises to its peak."
    )
    optimizer: PerTask[OptimizerName | None] = setting(
        None, "Left unset, it is the method's own: `adamw`, or under LFPT5 `adafactor`."
    )
    weight_decay: PerTask[NonNegative] = setting(
        0.0, "Each step shrinks the trained weights by this times its rate, but no bias or norm."
    )
    epochs: PerTask[OneTo1000] = setting(1, "Passes through the task's training rows.")
    max_steps: PerTask[Count | None] = setting(
        None, "The task's optimizer steps. It overrides `epochs`, and repeats the rows as needed."
    )
    batch_size: PerTask[Count] = setting(64, "Rows in one optimizer step, over all workers.")
    dropout: PerTask[DropoutRate] = setting(0.1, "The dropout rate of the model's own layers.")
    lora_dropout: PerTask[DropoutRate] = setting(0.1, "The dropout rate of the adapter's input.")
    max_grad_norm: PerTask[Positive] = setting(1.0, "The gradient's norm is clipped to this.")
    target_modules: Names = setting(
        ("q", "v"),
        "The linear layers that get adapters. `q`, `k` and `v` stand for each model's own names, "
        "and `all-linear` for every one but the output head.",
    )
    constraint: PerTask[Text] = setting("olora", "The penalty that `lambda1` weighs.")
    penalty: PerTask[Norm] = setting(
        "l1", "Whether O-LoRA sums the overlap's absolute entries, or their squares."
    )
    factor: PerTask[Factor] = setting("A", "The LoRA factor that O-LoRA keeps orthogonal.")
    subspace_rank: PerTask[Rank] = setting(64, "The rank of the random subspace of `clora`.")
    update_norm: PerTask[NonNegative | None] = setting(
        None, "After training, rescale the update to this Frobenius norm."
    )
    trainable: Literal["lora", "full"] = setting("lora", "Train one LoRA, or all weights.")
    replay_share: Share = setting(
        0.02, "The share of each old task's rows that is replayed, or under LFPT5 written."
    )
    fisher_rows: Count = setting(256, "The rows on which EWC measures a task's Fisher.")
    temperature: Positive = setting(2.0, "The temperature of LwF's distillation.")
    prompt_length: Rank = setting(10, "The number of vectors in one soft prompt.")
    pool_size: Rank = setting(10, "The number of soft prompts in L2P's pool.")
    top_k: Rank = setting(4, "How many prompts of the pool L2P chooses for a row.")
    generation_weight: NonNegative = setting(0.25, "The weight of LFPT5's loss for writing rows.")
    reduction: Rank = setting(
        16, "A bottleneck adapter is this many times narrower than the model."
    )
    fusion_epochs: ZeroTo1000 = setting(1, "The epochs in which fusion layers are trained.")
    fusion_rate: Positive = setting(5e-5, "The learning rate of fusion layers.")
    experts: Rank = setting(10, "The number of experts in a mixture.")
    router_rank: Rank = setting(8, "The rank of each autoencoder that routes rows to an adapter.")
    capacity: Count | None = setting(
        None, "The most adapters. Past it, an old one is distilled into the new one."
    )
    skills: ZeroTo1000 = setting(
        2, "How many earlier adapters start a new task, or answer an unseen one."
    )
    memory_rows: Count = setting(512, "The most rows that are stored for a task or an adapter.")
    memory_use: Literal["replay", "demonstrations"] = setting(
        "replay", "Whether retrieved rows are trained on, or shown in the prompt."
    )
    retrieval: Retrieval = setting("graph", "How stored rows are retrieved.")
    demonstrations: OneTo1000 = setting(2, "How many retrieved rows are shown in a prompt.")
    projection: PerTask[Projection] = setting(
        "none", "Keeps the new adapter out of the directions of the old tasks' inputs."
    )
    energy: PerTask[PositiveShare] = setting(
        0.9, "The share of the old tasks' inputs that a `projection` protects."
    )
    statistics_rows: Count = setting(48, "The rows on which a task's statistics are measured.")
    statistics_rank: Rank = setting(160, "The directions that a task's statistics keep.")
    statistics_damping: NonNegative = setting(
        0.0, "How much `kfac` also holds the logits of answers that the model rules out."
    )

    own: tuple[tuple[str, Any], ...] = field(default=(), kw_only=True)
    """The settings that the method or the constraint brought. They read as attributes too."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Build it from built-in settings and those of components alike."""
        own = {name: values.pop(name) for name in sorted(values) if SETTINGS[name].declared}
        return cls(**values, own=tuple(own.items()))

    def __getattr__(self, name: str) -> Any:
        if name not in SETTINGS or SETTINGS[name].scope != "stage":
            raise AttributeError(f"a stage has no setting {name}")
        return dict(self.own).get(name, SETTINGS[name].default)

    def without(self, *names: str) -> Self:
        """Return a copy in which these settings are at their defaults."""
        defaults = {f.name: f.default for f in fields(self) if f.name in names}
        own = tuple(pair for pair in self.own if pair[0] not in names)
        return replace(self, **defaults, own=own)  # type: ignore[arg-type]

    @property
    def statistics(self) -> StatisticsSettings:
        return StatisticsSettings(
            self.target_modules, self.statistics_rows, self.statistics_rank, self.statistics_damping
        )


@dataclass(frozen=True)
class _Start:
    """What a run starts from."""

    method: Text = setting("olora", "The continual-learning method. The same as `--method`.")
    encoder: Name = setting(
        "sentence-transformers/all-MiniLM-L6-v2", "The model that embeds text for retrieval."
    )
    extractor: Name = setting("google/flan-t5-base", "The model that extracts facts from rows.")
    model: Name = setting("google-t5/t5-large", "A Hub id or a folder. The same as `--model`.")
    precision: Literal["auto", "fp32", "bf16"] = setting(
        "auto", "`auto` is `bf16` on a GPU that has it natively or a CPU with AMX, else `fp32`."
    )
    train_rows: Count | None = setting(
        None, "The most training rows of a task. Left unset, it is all.", decides_rows=True
    )
    prelude: Name | None = setting(None, "A task that is learned first, and never scored.")
    protect: AnyNumberOf[Text] = setting(
        (), "Tasks that are never learned, but whose statistics a constraint protects too."
    )


@dataclass(frozen=True)
class PromptSettings:
    """How a row becomes tokens."""

    max_source_tokens: TokenCount = setting(512, "The most tokens of a prompt, up to 32,768.")
    max_target_tokens: TokenCount = setting(50, "The most tokens of an answer, up to 32,768.")
    truncation: Literal["passage", "tail"] = setting(
        "passage",
        "What a long prompt loses: the end of its passage, or its own end as in the authors' code.",
    )
    name_dataset: Flag = setting(True, "`false` drops the prompt's two lines that name the task.")
    chat_template: Flag = setting(False, "`true` puts each prompt into the model's chat template.")


@dataclass(frozen=True)
class _Measurement:
    """How a run is scored."""

    validation_rows: CountOrZero = setting(
        500,
        "The most rows of a task that are held out of training, up to a fifth. "
        "With 0, `train` and `ablate` hold none out and score on test alone.",
        decides_rows=True,
    )
    test_rows: Count | None = setting(
        None, "The most test rows of a task. Left unset, it is all.", decides_rows=True
    )
    matrix: Matrix = setting(
        "seen",
        "What is scored after each task. `seen`: the tasks so far. `diagonal`: that task, and all "
        "at the end. `sampled`: as `diagonal`, and one old task, from which forgetting is "
        "estimated. `transfer`: as `seen`, and the next task, and all before the first.",
    )
    scoring: Scoring = setting(
        "one_pass",
        "`generate` gives the same accuracy more slowly, and records answers that are no option.",
    )
    drift: Flag = setting(False, "Record how far each stage moves the old tasks' hidden states.")
    forecast: Flag = setting(False, "Record each stage's forecast of forgetting.")
    watch: AnyNumberOf[Text] = setting(
        (), "Tasks that are only scored, before and after the order."
    )
    watch_rows: Count | None = setting(
        None, "The most rows of a watched task. Left unset, it is all.", decides_rows=True
    )


@dataclass(frozen=True)
class Execution:
    """How the work is laid on the hardware. None of it is part of a stage's id."""

    backend: Literal["deepspeed", "torch"] = setting(
        "deepspeed", "What takes the optimizer steps. `torch` is plain PyTorch, for one worker."
    )
    zero_stage: Annotated[int, limits(ge=0, le=3, strict=True)] = setting(
        2, "DeepSpeed's ZeRO stage, from 0 to 3."
    )
    offload: Flag = setting(False, "Let ZeRO keep what it shards in CPU memory.")
    token_budget: Count | None = setting(
        None,
        "The most tokens in a micro-batch. Unset, it suits the device. It halves as needed.",
    )
    gradient_checkpointing: Flag = setting(False, "Recompute activations to save memory.")
    forward: Literal["auto", "stock"] = setting(
        "auto", "`stock` forces the forward pass of transformers in place of our faster one."
    )
    tf32: Flag = setting(
        True, "Let a GPU round the inputs of fp32 products. It is recorded as false on a CPU."
    )

    @property
    def shards_model(self) -> bool:
        return self.backend == "deepspeed" and self.zero_stage == 3


def _specs(declared: type, scope: Scope, decides_rows: bool = False) -> dict[str, SettingSpec]:
    return {
        f.name: SettingSpec(
            rule=f.metadata.get("rule", f.type),
            default=f.metadata.get("run_default", f.default),
            per_task=_EACH_TASK in getattr(f.type, "__metadata__", ()),
            scope=scope,
            help=f.metadata["help"],
            decides_rows=f.metadata.get("decides_rows", decides_rows),
        )
        for f in fields(declared)
        if not f.kw_only
    }


BUILT_IN = {
    **_specs(StageSettings, "stage"),
    **_specs(_Start, "run"),
    **_specs(PromptSettings, "run", decides_rows=True),
    **_specs(_Measurement, "measurement"),
    **_specs(Execution, "hardware"),
}
SETTINGS: dict[str, SettingSpec] = dict(BUILT_IN)
"""Every setting by name. Registering a component adds the settings that it brings."""


@dataclass(frozen=True)
class SettingNames(Collection[str]):
    """A live view of the names of the settings that pass a test."""

    holds: Callable[[SettingSpec], bool]

    def __contains__(self, name: Any) -> bool:
        return name in SETTINGS and self.holds(SETTINGS[name])

    def __iter__(self) -> Iterator[str]:
        return (name for name, spec in SETTINGS.items() if self.holds(spec))

    def __len__(self) -> int:
        return sum(1 for _ in self)


PER_TASK = SettingNames(lambda spec: spec.per_task)
STAGE = SettingNames(lambda spec: spec.scope == "stage")
MEASUREMENT = SettingNames(lambda spec: spec.scope == "measurement")
EXECUTION = SettingNames(lambda spec: spec.scope == "hardware")
COMPONENT_SETTINGS = SettingNames(lambda spec: spec.declared is not None)
"""The settings that came with a constraint, method, strategy or metric."""

HELPERS = ("encoder", "extractor")
"""The settings that name further models, which some methods run beside the one in training."""
