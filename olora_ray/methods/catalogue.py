"""The built-in methods, registered through the same call as a plug-in's.

A plug-in decorates its class. Here the classes are only named, because importing one imports
torch, and checking a flag or reading the tables must not wait for that. `MethodSpec` explains the
keywords.
"""

from typing import Any

from olora_ray.plugins.registry import method
from olora_ray.plugins.specs import LORA

_CONSTRAINT = ("lambda1", "lambda2", "constraint", "penalty", "factor", "subspace_rank")
_PROJECTION = ("projection", "energy", "statistics_rows", "statistics_rank", "statistics_damping")
_FUSION = ("reduction", "fusion_epochs", "fusion_rate")
_MEMORY = ("memory_rows", "memory_use", "retrieval", "demonstrations", "encoder", "extractor")
_MIXTURE: dict[str, Any] = {"last_state_only": True, "own_layers": True, "inspects": True}


def _one_model(*uses: str, lambda1: float = 0.0) -> dict[str, Any]:
    """Return the keywords of a method that goes on training one set of weights, or one LoRA."""
    return {
        "uses": ("trainable", *LORA, *uses),
        "defaults": {"trainable": "full", "lambda1": lambda1},
        "last_state_only": True,
    }


method(
    "olora",
    title="O-LoRA",
    uses=(*LORA, *_CONSTRAINT, *_PROJECTION, "update_norm", "protect"),
    stacks_adapters=True,
    published_schedules=True,
)("olora_ray.methods.olora:OLoRA")

# The baselines of the O-LoRA paper.

method("seqft", title="SeqFT", **_one_model())("olora_ray.methods.seqft:SeqFT")

method("seqlora", title="SeqLoRA", last_state_only=True)("olora_ray.methods.seqlora:SeqLoRA")

method(
    "inclora",
    title="IncLoRA",
    stages_of="olora",
    stacks_adapters=True,
)("olora_ray.methods.inclora:IncLoRA")

method(
    "replay",
    title="Replay",
    stores_rows=True,
    **_one_model("replay_share"),
)("olora_ray.methods.replay:Replay")

method(
    "ewc",
    title="EWC",
    **_one_model("lambda1", "fisher_rows", lambda1=1000.0),
)("olora_ray.methods.ewc:EWC")

method(
    "lwf",
    title="LwF",
    **_one_model("lambda1", "temperature", lambda1=1.0),
)("olora_ray.methods.lwf:LwF")

method(
    "l2p",
    title="L2P",
    uses=("prompt_length", "pool_size", "top_k"),
    defaults={"learning_rate": 0.03},
)("olora_ray.methods.l2p:L2P")

method(
    "lfpt5",
    title="LFPT5",
    uses=("prompt_length", "lambda1", "generation_weight", "replay_share"),
    defaults={"learning_rate": 0.5, "prompt_length": 300, "lambda1": 0.01, "replay_share": 0.125},
    own_optimizer="adafactor",
)("olora_ray.methods.lfpt5:LFPT5")

method(
    "progprompt",
    title="ProgPrompt",
    uses=("prompt_length",),
    defaults={"learning_rate": 0.3},
    needs_task_id=True,
)("olora_ray.methods.progprompt:ProgPrompt")

method(
    "pertaskft",
    title="PerTaskFT",
    needs_task_id=True,
    **_one_model(),
)("olora_ray.methods.pertaskft:PerTaskFT")

method("mtl", title="MTL", all_at_once=True, **_one_model())("olora_ray.methods.mtl:MTL")

# Modular and memory-based methods.

method(
    "adapterfusion",
    title="AdapterFusion",
    uses=_FUSION,
    needs_task_id=True,
    own_layers=True,
    inspects=True,
)("olora_ray.methods.adapterfusion:AdapterFusion")

method(
    "i2i",
    title="I2I",
    uses=_FUSION,
    needs_task_id=True,
    own_layers=True,
)("olora_ray.methods.i2i:I2I")

method(
    "mov",
    title="MoV",
    uses=("experts",),
    defaults={"experts": 30, "learning_rate": 3e-4},
    **_MIXTURE,
)("olora_ray.methods.mov:MoV")

method(
    "molora",
    title="MoLoRA",
    uses=(*LORA, "experts"),
    defaults={"rank": 4, "alpha": 16.0, "learning_rate": 3e-4},
    **_MIXTURE,
)("olora_ray.methods.molora:MoLoRA")

method(
    "remembering",
    title="Remembering",
    uses=(*LORA, "router_rank", "capacity", "memory_rows"),
    defaults={"target_modules": ("q", "k", "v", "o")},
    routes=True,
    inspects=True,
)("olora_ray.methods.remembering:Remembering")

method(
    "voyager",
    title="Voyager",
    uses=(*LORA, "skills", "encoder"),
    routes=True,
    inspects=True,
    strategy="curriculum",
)("olora_ray.methods.voyager:Voyager")

method(
    "hipporag",
    title="HippoRAG",
    uses=(*LORA, "replay_share", *_MEMORY),
    defaults={"memory_rows": 128},
    stores_rows=True,
    last_state_only=True,
    inspects=True,
)("olora_ray.methods.hipporag:HippoRAG")
