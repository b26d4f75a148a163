"""The presets: starting points for a study, from a laptop to a GPU cluster."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from olora_ray.data.orders import Order
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings


@dataclass(frozen=True)
class Preset:
    """A model, sizes and a budget that suit each other."""

    summary: str
    """What the preset is for. It names no model, since `--model` may replace the preset's."""
    settings: dict[str, Any]
    trials: int
    confirm: int
    generated: bool = False
    """Whether the tasks are generated stand-ins, unless `--data` says otherwise."""
    needs_gpu: bool = False
    first_learning_rate: float | None = None
    """The learning rate of the first task, if it differs from the others'."""
    full_rate: float = 0.1
    """The factor on the learning rate, which suits a LoRA, when all weights are trained."""
    by_method: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For some methods, the settings that replace the method's own defaults."""
    by_constraint: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Further defaults, for runs in which some task has that constraint."""

    def for_constraints(self, names: Iterable[str]) -> dict[str, Any]:
        own = (self.by_constraint.get(name, {}) for name in names)
        return {key: value for settings in own for key, value in settings.items()}


DEMO_SETTINGS: dict[str, object] = {
    "target_modules": ("q", "v"),  # An adapter elsewhere would wreck the model's set weights.
    "train_rows": 112,
    "batch_size": 16,
    "learning_rate": 0.01,
    "epochs": 1,
    "dropout": 0.0,
    "lora_dropout": 0.0,
}

# These methods' papers train for thousands of steps, and a task here has tens to hundreds. At their
# rates, it would not be learned.
_FOR_FEW_STEPS: dict[str, dict[str, Any]] = {
    "l2p": {"learning_rate": 3.0},
    "lfpt5": {"learning_rate": 10.0, "prompt_length": 40, "generation_weight": 1.0}
    | {"epochs": 2, "lr_schedule": "linear"},
    "progprompt": {"learning_rate": 3.0, "prompt_length": 30},
    "mov": {"learning_rate": 0.03},
    "molora": {"learning_rate": 0.001},
}
# At its paper's weight, LwF's teacher keeps a sample's few steps from teaching new labels.
_FOR_A_SAMPLE = _FOR_FEW_STEPS | {"lwf": {"lambda1": 0.3}}

BEYOND_T5 = {method: {"learning_rate": 0.03} for method in ("l2p", "lfpt5", "progprompt")}
"""What replaces those on other models. A soft prompt's steps must suit the size of the embeddings,
and T5's are about a hundred times those of other families."""

# Without damping, T5-large can lose a task to the labels of the next.
_FOR_T5_LARGE = {"kfac": {"statistics_damping": 0.1}}

PRESETS = {
    "demo": Preset(
        "a few rows, for minutes on a laptop",
        {"model": "demo", "precision": "fp32", "validation_rows": 40, "test_rows": 40}
        | {"encoder": "demo", "extractor": "demo"}
        | DEMO_SETTINGS,
        trials=6,
        confirm=6,
        generated=True,
        full_rate=0.001,  # More would wreck the model's weights, which are set and not trained.
    ),
    "small": Preset(
        "a sample of each task, with short prompts",
        {
            "model": "google-t5/t5-small",
            "train_rows": 320,
            "validation_rows": 100,
            "test_rows": 200,
            "max_source_tokens": 112,
            # On so few rows, more steps and no dropout are what gets a task learned.
            "batch_size": 4,
            "dropout": 0.0,
            "lora_dropout": 0.0,
        },
        trials=6,
        confirm=3,
        by_method=_FOR_A_SAMPLE,
    ),
    "large": Preset(
        "a sample of each task, for one modest GPU or a patient CPU",
        {
            "model": "google-t5/t5-large",
            "train_rows": 256,
            "validation_rows": 100,
            "test_rows": 100,
            "max_source_tokens": 512,
            # That makes 32 steps a task, which O-LoRA's penalty needs to settle.
            "batch_size": 8,
            "dropout": 0.0,
            "lora_dropout": 0.0,
        },
        trials=6,
        confirm=3,
        by_method=_FOR_A_SAMPLE,
        by_constraint=_FOR_T5_LARGE,
    ),
    "paper": Preset(
        "all rows and the published recipe",
        {},
        trials=12,
        confirm=3,
        needs_gpu=True,
        by_method=_FOR_FEW_STEPS,
        by_constraint=_FOR_T5_LARGE,
    ),
    "llama": Preset(
        "all rows and the published recipe for decoder-only models",
        {"model": "huggyllama/llama-7b", "learning_rate": 1e-4, "gradient_checkpointing": True},
        trials=6,
        confirm=3,
        needs_gpu=True,
        first_learning_rate=1e-3,
        by_method=_FOR_FEW_STEPS,
    ),
}


def starting_point(preset: Preset, order: Order, choice: dict[str, Any], version: str) -> Settings:
    """Apply the preset, then the method's defaults, which for O-LoRA are a published schedule.

    Args:
        choice: the settings `method` and `trainable`, if the user gave them.
        version: which of O-LoRA's published schedules to take.
    """
    settings = Settings().updated(preset.settings | choice, "--preset")
    spec = settings.method_spec
    [rate] = settings.learning_rate
    first = rate if spec.all_at_once else preset.first_learning_rate or rate
    kept = preset.settings.keys() - {"learning_rate"}
    defaults = {name: value for name, value in spec.defaults.items() if name not in kept}
    defaults |= preset.by_method.get(settings.method, {})
    settings = settings.updated(defaults, "").updated(choice, "")
    if "learning_rate" not in spec.defaults:
        share = preset.full_rate if settings.trains_all else 1
        rates = [round(share * value, 12) for value in (first, *[rate] * (len(order) - 1))]
        settings = settings.updated({"learning_rate": rates}, "")
    if spec.published_schedules:
        settings = settings.updated(published(order, version), "")
    return settings.fitted(order, "")
