"""Continual-learning methods. A built-in one is a file here and an entry in `_BUILT_IN`.

The classes are named, not imported, so that checking a flag or reading the tables loads no torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from olora_ray.methods import constraints as constraints  # Importing it registers them.
from olora_ray.registry import LORA, METHODS, MethodSpec

if TYPE_CHECKING:
    from olora_ray.methods.base import Method

About = MethodSpec  # Its released name.

_CONSTRAINT = ("lambda1", "lambda2", "constraint", "penalty", "factor", "subspace_rank")
_PROJECTION = ("projection", "energy", "statistics_rows", "statistics_rank")
_EITHER = ("trainable", *LORA)
_FUSION = ("reduction", "fusion_epochs", "fusion_rate")
_MEMORY = ("memory_rows", "memory_use", "retrieval", "demonstrations", "encoder", "extractor")


def _one_model(title: str, *uses: str, lambda1: float = 0.0, **traits: Any) -> MethodSpec:
    defaults = {"trainable": "full", "lambda1": lambda1}
    return MethodSpec(title, (*_EITHER, *uses), defaults, last_state_only=True, **traits)


def _mixture(title: str, uses: tuple[str, ...], **defaults: float) -> MethodSpec:
    defaults["learning_rate"] = 3e-4
    return MethodSpec(
        title, (*uses, "experts"), defaults, last_state_only=True, own_layers=True, inspects=True
    )


_BUILT_IN = {
    "olora": MethodSpec("O-LoRA", (*LORA, *_CONSTRAINT, *_PROJECTION, "update_norm")),
    "seqft": _one_model("SeqFT"),
    "seqlora": MethodSpec("SeqLoRA", LORA, last_state_only=True),
    "inclora": MethodSpec("IncLoRA", LORA, stages_of="olora"),
    "replay": _one_model("Replay", "replay_share", stores_rows=True),
    "ewc": _one_model("EWC", "lambda1", "fisher_rows", lambda1=1000.0),
    "lwf": _one_model("LwF", "lambda1", "temperature", lambda1=1.0),
    "l2p": MethodSpec("L2P", ("prompt_length", "pool_size", "top_k"), {"learning_rate": 0.03}),
    "lfpt5": MethodSpec(
        "LFPT5",
        ("prompt_length", "lambda1", "generation_weight", "replay_share"),
        {"learning_rate": 0.5, "prompt_length": 300, "lambda1": 0.01, "replay_share": 0.125},
    ),
    "progprompt": MethodSpec(
        "ProgPrompt", ("prompt_length",), {"learning_rate": 0.3}, needs_task_id=True
    ),
    "pertaskft": _one_model("PerTaskFT", needs_task_id=True),
    "mtl": _one_model("MTL", all_at_once=True),
    "adapterfusion": MethodSpec(
        "AdapterFusion", _FUSION, needs_task_id=True, own_layers=True, inspects=True
    ),
    "i2i": MethodSpec("I2I", _FUSION, needs_task_id=True, own_layers=True),
    "mov": _mixture("MoV", (), experts=30),
    "molora": _mixture("MoLoRA", LORA, rank=4, alpha=16.0),
    "remembering": MethodSpec(
        "Remembering",
        (*LORA, "router_rank", "capacity", "memory_rows"),
        {"target_modules": ("q", "k", "v", "o")},
        routes=True,
        inspects=True,
    ),
    "voyager": MethodSpec(
        "Voyager", (*LORA, "skills", "encoder"), routes=True, inspects=True, strategy="curriculum"
    ),
    "hipporag": MethodSpec(
        "HippoRAG",
        (*LORA, "replay_share", *_MEMORY),
        {"memory_rows": 128},
        stores_rows=True,
        last_state_only=True,
        inspects=True,
    ),
}
for _name, _spec in _BUILT_IN.items():
    METHODS.add(_name, _spec)

OPTIONAL = frozenset(name for spec in _BUILT_IN.values() for name in spec.uses)
"""The built-in settings that only some methods have."""


def method_class(name: str) -> "type[Method]":
    spec = METHODS[name]
    method: type[Method] = spec.implementation or resolve_name(
        f"{__name__}.{name}:{spec.title.replace('-', '')}"
    )
    return method
