"""A run as files that PEFT or transformers load with no code of ours.

Adapters add up: Σ scale_t · B_t·A_t = [scale_1·B_1 … scale_T·B_T] · [A_1; …; A_T]. So a whole run
is one LoRA, whose rank is the sum of the ranks and whose own scale is 1. Soft prompts become one
prompt-tuning adapter.
"""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PromptTuningConfig
from safetensors.torch import save_file
from torch.nn.functional import pad
from transformers import GenerationConfig

from olora_ray.backbone.generation import greedy_settings
from olora_ray.backbone.layers import restore_conv1d
from olora_ray.backbone.loading import quiet_loading
from olora_ray.backbone.team import Team
from olora_ray.domain import marks
from olora_ray.methods import method_class
from olora_ray.methods.base import State
from olora_ray.methods.parts.adapters import adapted, joined
from olora_ray.methods.parts.prompts import OnePrompt
from olora_ray.runs.adapter_import import WEIGHTS
from olora_ray.runs.models import VOCABULARIES, ModelInfo
from olora_ray.store.models import on_this_machine
from olora_ray.studies.lookup import TrainedRun
from olora_ray.trained import card, going_on, loading
from olora_ray.trained.compression import Pair, compressed
from olora_ray.trained.outputs import Compression
from olora_ray.trained.stream import Stream
from olora_ray.utils.errors import InputError

_OF_TOKENIZER = (*VOCABULARIES, "merges.txt", "special_tokens_map.json", "added_tokens.json")
_OF_MODEL = (
    *("preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
    *("LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE", "NOTICE.txt"),
)


def combined(history: Sequence[State]) -> dict[str, Pair]:
    """Return each projection's A and B for the whole history, with the scales multiplied into B."""
    factors = {}
    for name in sorted({name for state in history for name in adapted(state)}):
        a, b, scale = joined(history, name)
        used = a.any(dim=1)  # A user's adapter may have been filled up with zeros.
        if used.any():
            factors[name] = a[used], (b * scale)[:, used].contiguous()
    return factors


def write_adapter(
    run: TrainedRun, folder: Path, rank: int | None = None, *, with_statistics: bool = False
) -> Compression | None:
    """Write a run as one PEFT adapter, with its tokenizer, its model card and its record.

    Args:
        rank: compress a LoRA to this rank, and sum the statistics. Then neither grows with the
            number of tasks.
    """
    history = loading.history(run)
    base = on_this_machine(run.files, run.base)
    is_prompt = bool(run.row.get("prompt_length"))
    if not is_prompt:
        _check_is_a_sum_of_adapters(run, history)
    model = loading.model_info(run)
    stream = Stream(run, model)
    statistics = stream.statistics() if with_statistics else None
    factors, compression = combined(history), None
    if rank and rank < (whole_rank := max(len(a) for a, _ in factors.values())):
        weights = statistics or (stream.stored_statistics() if run.settings.has_one_lora else None)
        states = weights.states if weights else []
        factors = {name: compressed(name, pair, rank, states) for name, pair in factors.items()}
        changes = stream.score_changes(history, [_as_state(factors)])
        mark = marks.mark_of([run.row["data_source"]], [run.row["model"]])
        compression = Compression(whole_rank, rank, bool(weights), changes, mark)
    config, tensors = _prompt(run, history) if is_prompt else _lora(factors, model.skeleton)
    config.task_type = "CAUSAL_LM" if model.is_decoder_only else "SEQ_2_SEQ_LM"
    config.base_model_name_or_path = base.source
    config.inference_mode = True
    config.revision = None if base.is_folder else base.revision
    config.save_pretrained(folder)
    save_file(tensors, folder / WEIGHTS, metadata={"format": "pt"})
    _write_tokenizer(run, model, folder)
    scales = None if is_prompt else going_on.scales(run, history, config.r, bool(compression))
    going_on.write(folder, run, stream, scales, statistics, is_bounded=bool(rank))
    extras = card.Extras(compression, has_statistics=with_statistics, goes_on=bool(scales))
    text = card.text(run, model, base, None if is_prompt else config.r, extras)
    (folder / "README.md").write_text(text, encoding="utf-8")
    return compression


def _as_state(factors: Mapping[str, Pair]) -> State:
    state = {"scale": torch.ones(1)}
    for name, (a, b) in factors.items():
        state[f"{name}.lora_A"], state[f"{name}.lora_B"] = a, b
    return state


def _write_tokenizer(run: TrainedRun, model: ModelInfo, folder: Path) -> None:
    """Write the tokenizer with the run's chat template, and the files that other readers need.

    Transformers saves only what it reads itself, while llama.cpp reads `tokenizer.model`.
    """
    model.tokenizer.save_pretrained(folder)
    if template := run.chat_template:
        (folder / "chat_template.jinja").write_bytes(template.encode())
    _copy_missing(model, [*_OF_TOKENIZER, *model.tokenizer.vocab_files_names.values()], folder)


def _copy_missing(model: ModelInfo, names: Sequence[str], folder: Path) -> None:
    for name in names:
        if not (folder / name).exists() and (path := model.checkpoint.find(name)):
            shutil.copyfile(path, folder / name)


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


def _lora(factors: Mapping[str, Pair], network: Any) -> tuple[Any, State]:
    """Pad all layers to one rank, since vLLM and llama.cpp do not read PEFT's `rank_pattern`."""
    rank = max(len(a) for a, _ in factors.values())
    config = LoraConfig(
        target_modules=list(factors),
        r=rank,
        lora_alpha=rank,
        fan_in_fan_out=not factors.keys().isdisjoint(network.conv1d_names),
    )
    config.target_modules = list(factors)  # PEFT makes it a set, which has no stable order.
    tensors = {}
    for name, (a, b) in factors.items():
        pair = pad(a, (0, 0, 0, rank - len(a))), pad(b, (0, rank - len(a)))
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
    info = loading.model_info(run)
    # The base's settings may sample or force a length, and so give other answers than were scored.
    settings = greedy_settings(model.network, model.tokenizer)
    start = model.network.generation_config.bos_token_id
    model.network.generation_config = GenerationConfig(bos_token_id=start, **settings)
    with quiet_loading():  # Saving shows a progress bar too.
        model.network.save_pretrained(folder)
    _write_tokenizer(run, info, folder)
    _copy_missing(info, _OF_MODEL, folder)
    (folder / "README.md").write_text(card.text(run, info), encoding="utf-8")
