"""Continual-learning methods. A new one is a file here, a line in `METHODS` and a search space.

The classes are named, not imported, so that checking a flag does not load torch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from olora_ray.methods.base import Method

T = TypeVar("T")

LORA = ("rank", "alpha", "lora_dropout", "target_modules")
_CONSTRAINT = ("lambda1", "lambda2", "constraint", "penalty", "factor", "subspace_rank")
_PROJECTION = ("projection", "energy", "statistics_rows", "statistics_rank")
_EITHER = ("trainable", *LORA)
_FUSION = ("reduction", "fusion_epochs", "fusion_rate")
_MEMORY = ("memory_rows", "memory_use", "retrieval", "demonstrations", "encoder", "extractor")


@dataclass(frozen=True)
class About:
    title: str
    """Also the name of its class, but for hyphens."""
    uses: tuple[str, ...]
    """The settings that it has, besides those that all methods have."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    needs_task_id: bool = False
    """Each task is answered by the model as it stood after that task."""
    stores_rows: bool = False
    last_state_only: bool = False
    """A stage's state replaces its parent's, instead of adding to it."""
    all_at_once: bool = False
    """A run is one stage, on the rows of all its tasks."""
    stages_of: str | None = None
    """The method that it is a special case of, and shares stages with."""
    own_layers: bool = False
    """It has layers that no stock model has."""
    routes: bool = False
    """It chooses weights for each row, so no one model stands for a stage."""
    inspects: bool = False
    """It writes the `internals` table."""
    strategy: str = "stagewise"
    """The one that `tune` takes by default."""

    @property
    def caveat(self) -> str:
        """What it is given that the others are not."""
        marks = {
            "needs the task id": self.needs_task_id,
            "stores old rows": self.stores_rows,
            "stores old rows if it has a capacity": "capacity" in self.uses,
            "sees all tasks at once": self.all_at_once,
        }
        return ", ".join(mark for mark, holds in marks.items() if holds)

    def needed(self, path: Sequence[T], learned_at: int | None = None) -> Sequence[T]:
        """The stages whose states make the model, to answer the task of `path[learned_at]`."""
        if self.needs_task_id and learned_at is not None:
            path = path[: learned_at + 1]
        return path[-1:] if self.last_state_only else path


def _one_model(title: str, *uses: str, lambda1: float = 0.0, **traits: Any) -> About:
    defaults = {"trainable": "full", "lambda1": lambda1}
    return About(title, (*_EITHER, *uses), defaults, last_state_only=True, **traits)


def _mixture(title: str, uses: tuple[str, ...], **defaults: float) -> About:
    defaults["learning_rate"] = 3e-4
    return About(
        title, (*uses, "experts"), defaults, last_state_only=True, own_layers=True, inspects=True
    )


METHODS = {
    "olora": About("O-LoRA", (*LORA, *_CONSTRAINT, *_PROJECTION, "update_norm")),
    "seqft": _one_model("SeqFT"),
    "seqlora": About("SeqLoRA", LORA, last_state_only=True),
    "inclora": About("IncLoRA", LORA, stages_of="olora"),
    "replay": _one_model("Replay", "replay_share", stores_rows=True),
    "ewc": _one_model("EWC", "lambda1", "fisher_rows", lambda1=1000.0),
    "lwf": _one_model("LwF", "lambda1", "temperature", lambda1=1.0),
    "l2p": About("L2P", ("prompt_length", "pool_size", "top_k"), {"learning_rate": 0.03}),
    "lfpt5": About(
        "LFPT5",
        ("prompt_length", "lambda1", "generation_weight", "replay_share"),
        {"learning_rate": 0.5, "prompt_length": 300, "lambda1": 0.01, "replay_share": 0.125},
    ),
    "progprompt": About(
        "ProgPrompt", ("prompt_length",), {"learning_rate": 0.3}, needs_task_id=True
    ),
    "pertaskft": _one_model("PerTaskFT", needs_task_id=True),
    "mtl": _one_model("MTL", all_at_once=True),
    "adapterfusion": About(
        "AdapterFusion", _FUSION, needs_task_id=True, own_layers=True, inspects=True
    ),
    "i2i": About("I2I", _FUSION, needs_task_id=True, own_layers=True),
    "mov": _mixture("MoV", (), experts=30),
    "molora": _mixture("MoLoRA", LORA, rank=4, alpha=16.0),
    "remembering": About(
        "Remembering",
        (*LORA, "router_rank", "capacity", "memory_rows"),
        {"target_modules": ("q", "k", "v", "o")},
        routes=True,
        inspects=True,
    ),
    "voyager": About(
        "Voyager", (*LORA, "skills", "encoder"), routes=True, inspects=True, strategy="curriculum"
    ),
    "hipporag": About(
        "HippoRAG",
        (*LORA, "replay_share", *_MEMORY),
        {"memory_rows": 128},
        stores_rows=True,
        last_state_only=True,
        inspects=True,
    ),
}


def method_class(name: str) -> "type[Method]":
    method: type[Method] = resolve_name(f"{__name__}.{name}:{METHODS[name].title.replace('-', '')}")
    return method
