"""A run as files that PEFT or transformers load with no code of ours.

Adapters add up: Σ scale_t · B_t·A_t = [scale_1·B_1 … scale_T·B_T] · [A_1; …; A_T]. So a whole run
is one LoRA, whose rank is the sum of the ranks and whose own scale is 1. Soft prompts become one
prompt-tuning adapter.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PromptTuningConfig
from safetensors.torch import save_file
from torch import Tensor

from olora_ray.backbone.layers import restore_conv1d
from olora_ray.backbone.loading import quiet_loading
from olora_ray.backbone.team import Team
from olora_ray.methods import method_class
from olora_ray.methods.base import State
from olora_ray.methods.parts.adapters import adapted, joined
from olora_ray.methods.parts.prompts import OnePrompt
from olora_ray.runs.adapter_import import WEIGHTS
from olora_ray.store.models import on_this_machine
from olora_ray.trained import card, loading
from olora_ray.trained.lookup import TrainedRun
from olora_ray.utils.errors import InputError


def combined(history: Sequence[State]) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each projection's A and B for the whole history, with the scales multiplied into B."""
    factors = {}
    for name in sorted({name for state in history for name in adapted(state)}):
        a, b, scale = joined(history, name)
        used = a.any(dim=1)  # A user's adapter may have been filled up with zeros.
        if used.any():
            factors[name] = a[used], (b * scale)[:, used].contiguous()
    return factors


def write_adapter(run: TrainedRun, folder: Path) -> None:
    """Write a run as one PEFT adapter, with its model card."""
    history = loading.history(run)
    base = on_this_machine(run.files, run.base)
    is_prompt = bool(run.row.get("prompt_length"))
    if not is_prompt:
        _check_is_a_sum_of_adapters(run, history)
    model = loading.model_info(run)
    config, tensors = _prompt(run, history) if is_prompt else _lora(history, model.skeleton)
    decoder_only = model.is_decoder_only
    config.task_type = "CAUSAL_LM" if decoder_only else "SEQ_2_SEQ_LM"
    config.base_model_name_or_path = base.source
    config.inference_mode = True
    config.revision = None if base.is_folder else base.revision
    config.save_pretrained(folder)
    save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})
    (folder / "README.md").write_text(card.text(run, base, decoder_only), encoding="utf-8")


@torch.no_grad()
def _check_is_a_sum_of_adapters(run: TrainedRun, history: Sequence[State]) -> None:
    """Refuse a plug-in's method whose `restore` gives another model than the export would."""
    if not run.method_spec.plugin:
        return
    model = loading.untrained(run, "fp32", torch.device("cpu"))
    expected = {name: weight.clone() for name, weight in model.network.state_dict().items()}
    factors = combined(history)
    for name, (a, b) in factors.items():
        expected[f"{name}.weight"].addmm_(b, a)
    method_class(run.base.method)(model, Team()).restore(history)
    found = model.network.state_dict()
    is_same = found.keys() == expected.keys() and all(
        torch.allclose(found[name], weight, atol=1e-5) for name, weight in expected.items()
    )
    if not (factors and is_same):
        raise InputError(
            f"the model of run {run.id} is not the sum of LoRA adapters, so no stock adapter can "
            "stand for it.\n`olora-ray predict` answers rows with it."
        )


def _lora(history: Sequence[State], network: Any) -> tuple[Any, State]:
    factors = combined(history)
    ranks = {name: len(a) for name, (a, _) in factors.items()}
    [(rank, _)] = Counter(ranks.values()).most_common(1)
    others = {f"^{re.escape(name)}": own for name, own in ranks.items() if own != rank}
    config = LoraConfig(
        target_modules=list(factors),
        r=rank,
        lora_alpha=rank,
        rank_pattern=others,
        alpha_pattern=others,
        fan_in_fan_out=not factors.keys().isdisjoint(network.conv1d_names),
    )
    config.target_modules = list(factors)  # PEFT makes it a set, which has no stable order.
    tensors = {}
    for name, pair in factors.items():
        for side, factor in zip("AB", pair, strict=True):
            key = (
                f"lora_embedding_{side}" if _is_embedding(network, name) else f"lora_{side}.weight"
            )
            tensors[f"base_model.model.{name}.{key}"] = factor
    return config, tensors


def _is_embedding(network: Any, name: str) -> bool:
    """Say whether a layer is an embedding, which only a user's own adapter can be on."""
    return isinstance(network.get_submodule(name), torch.nn.Embedding)


def _prompt(run: TrainedRun, history: Sequence[State]) -> tuple[Any, State]:
    model = loading.untrained(run, "fp32", torch.device("cpu"))
    method_class(run.base.method)(model, Team()).restore(history)
    assert isinstance(model.soft_prompt, OnePrompt)
    vectors = model.soft_prompt.whole()
    config = PromptTuningConfig(num_virtual_tokens=len(vectors), num_transformer_submodules=1)
    return config, {"prompt_embeddings": vectors}


def write_merged(run: TrainedRun, folder: Path) -> None:
    """Write a run as a plain model, in fp32: a bf16 weight can round a small update away."""
    history = loading.history(run)
    model = loading.untrained(run, "fp32", torch.device("cpu"))
    if run.row.get("trainable") == "full":
        method_class(run.base.method)(model, Team()).restore(history)
    else:
        _check_is_a_sum_of_adapters(run, history)
    every_weight = list(model.network.named_parameters(remove_duplicate=False))
    for name, (a, b) in combined(history).items():
        weight = model.network.get_submodule(name).weight
        if sum(weight is other for _, other in every_weight) > 1:
            raise InputError(
                f"--merged: run {run.id} adapts {name}, whose weight is tied to another layer's, "
                "so merging would change both.\nExport it as an adapter."
            )
        factors = (a.T, b.T) if _is_embedding(model.network, name) else (b, a)
        weight.copy_(weight.addmm(*factors))
    restore_conv1d(model.network)
    with quiet_loading():  # Saving shows a progress bar too.
        model.network.save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    text = card.text(run, None, not model.network.config.is_encoder_decoder)
    (folder / "README.md").write_text(text, encoding="utf-8")
