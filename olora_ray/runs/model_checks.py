"""Refuse a model whose files would not load as the model that they describe."""

import json
import logging
from collections.abc import Collection
from copy import deepcopy
from typing import Any

import torch
from transformers import MODEL_FOR_MASKED_LM_MAPPING

from olora_ray.backbone.checkpoint import Checkpoint
from olora_ray.backbone.generation import greedy_settings
from olora_ray.backbone.layers import projections, used_by_text
from olora_ray.backbone.loading import auto_class
from olora_ray.utils.environment import log_levels
from olora_ray.utils.text import counted, listed

_FLOATS = {"F64", "F32", "F16", "BF16"}
_HEADS = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
_UNQUANTISED = "Give the model that it was quantised from. --set precision=bf16 halves its memory."

log = logging.getLogger(__name__)


def check_is_no_adapter(checkpoint: Checkpoint) -> None:
    """Refuse a PEFT adapter, which transformers would put on top of the model unasked."""
    if checkpoint.find("adapter_config.json"):
        raise checkpoint.refusal(
            "has an adapter_config.json, so it is an adapter and no plain model",
            f"Give {checkpoint.where} its base model, and --init-adapter the adapter's folder.",
        )


def check_can_write(checkpoint: Checkpoint, config: Any) -> None:
    if obstacle := _why_it_cannot_write(config):
        raise checkpoint.refusal(
            f"cannot write answers: {obstacle}",
            "Give an encoder-decoder model such as a T5, or a decoder-only one such as a LLaMA.",
        )


def _why_it_cannot_write(config: Any) -> str | None:
    kinds = auto_class(config)._model_mapping
    if type(config) not in kinds:
        return f"transformers has no {config.model_type} model that turns text into text"
    # Its head may be tied to its embeddings, and so not be missing, but it was trained for no text.
    saved = (getattr(config, "architectures", None) or ["ForCausalLM"])[0]
    if not (config.is_encoder_decoder or saved.endswith((*_HEADS, kinds[type(config)].__name__))):
        return f"it was saved as a {saved}, with no head that predicts the next token"
    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
    if is_encoder and not getattr(config, "is_decoder", False):
        return "each of its tokens sees those that follow"
    return None


def check_can_spell(checkpoint: Checkpoint, tokenizer: Any, skeleton: Any) -> None:
    """Refuse a tokenizer with which the model could not begin, spell or end an answer."""
    if tokenizer.eos_token_id is None:
        raise checkpoint.refusal(
            "has a tokenizer with no token to end an answer",
            "Name one as `eos_token` in its tokenizer_config.json.",
        )
    size = getattr(skeleton.get_input_embeddings(), "num_embeddings", None)
    if size and (used := max(tokenizer.vocab_size, tokenizer.eos_token_id + 1)) > size:
        raise checkpoint.refusal(
            f"has a tokenizer of {used:,} tokens, but the model has embeddings for {size:,}",
            "Save the tokenizer that the model was trained with into its folder.",
        )
    try:
        tokenizer(text_target="a")
    except (KeyError, ValueError, TypeError) as error:
        raise checkpoint.refusal(
            f"has a tokenizer that cannot encode an answer ({error!r})",
            "A translator's needs `tgt_lang` in its tokenizer_config.json.",
        ) from None
    try:
        greedy_settings(skeleton, tokenizer)
    except (AttributeError, ValueError, TypeError) as error:
        raise checkpoint.refusal(
            f"has no token to start an answer ({error!r})",
            "Give `decoder_start_token_id` and `pad_token_id` in its config.json.",
        ) from None


def check_is_not_quantised(checkpoint: Checkpoint, config: Any) -> None:
    for part in (config, config.get_text_config(decoder=True)):
        if scheme := getattr(part, "quantization_config", None):
            method = scheme.get("quant_method") if isinstance(scheme, dict) else None
            raise checkpoint.refusal(
                f"is quantised ({method or 'quantization_config'} in its config.json), but only "
                "weights of 16 bits or more can be trained on",
                _UNQUANTISED,
            )


def check_weights(checkpoint: Checkpoint, skeleton: Any, *, writes: bool) -> None:
    """Refuse weights that are quantised, missing, of another shape, or would be dropped."""
    for name, stored in checkpoint.tensors.items():
        if "weight" in name.rpartition(".")[2] and stored.dtype not in _FLOATS:
            raise checkpoint.refusal(
                f"is quantised: {stored.file} holds {name} as {stored.dtype}, but only weights of "
                "16 bits or more can be trained on",
                _UNQUANTISED,
            )
    report = _load_shapes(checkpoint, skeleton)
    if writes:
        missing = report["missing_keys"] or _wrongly_tied(checkpoint, skeleton)
    else:  # A pooler or a decoder is of no use to a model that only embeds text.
        missing = used_by_text(skeleton, report["missing_keys"], generates=False)
    unused = report["unexpected_keys"]
    if missing:
        instead = f" Its files hold {_weights(unused)} that it has no place for." if unused else ""
        raise checkpoint.refusal(
            f"lacks {_weights(missing)}, so layers would start from wrong or random values",
            f"Save the whole {type(skeleton).__name__} with `save_pretrained`, unwrapped and with "
            f"any adapter merged.{instead}",
        )
    if mismatched := sorted(report["mismatched_keys"]):
        name, stored_shape, shape = mismatched[0]
        raise checkpoint.refusal(
            f"holds {counted(len(mismatched), 'weight')} of another shape than its config.json "
            f"says: {name} is {tuple(stored_shape)}, and should be {tuple(shape)}",
            "Put the config.json that was saved with these weights beside them.",
        )
    layers = projections(skeleton)
    if dropped := [name for name in unused if name.rpartition(".")[0] in layers]:
        raise checkpoint.refusal(
            f"holds {_weights(dropped)} of linear layers, which its config.json leaves out, so "
            "they would be dropped",
            "Put the config.json that was saved with these weights beside them.",
        )
    if unused and writes:
        log.info("%s holds %s that its model does not use.", checkpoint.source, _weights(unused))


def _wrongly_tied(checkpoint: Checkpoint, skeleton: Any) -> list[str]:
    """Name a missing head or embedding that transformers would fill in with the other.

    It ties them in every T5, and parts them only if it finds both, whatever config.json says.
    """
    path = checkpoint.find("config.json")
    says_tied = path and json.loads(path.read_bytes()).get("tie_word_embeddings", True)
    if says_tied or not skeleton.config.is_encoder_decoder:
        return []
    head = skeleton.get_output_embeddings().weight
    names = [name for name, one in skeleton.named_parameters(remove_duplicate=False) if one is head]
    if len(names) == 1:
        return []
    *embeddings, own = names
    return [one[0] for one in (embeddings, [own]) if checkpoint.tensors.keys().isdisjoint(one)]


def _load_shapes(checkpoint: Checkpoint, skeleton: Any) -> dict[str, Any]:
    """Have transformers load tensors that hold no values, and return its report.

    So names are translated, fused and tied exactly as they will be for the real weights.
    """
    shapes = {n: torch.empty(one.shape, device="meta") for n, one in checkpoint.tensors.items()}
    try:
        with log_levels({"transformers": logging.ERROR}):
            _, report = type(skeleton).from_pretrained(
                None,
                config=deepcopy(skeleton.config),
                state_dict=shapes,
                device_map="meta",
                dtype=torch.float32,
                use_kernels=False,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
            )
    except RuntimeError:
        raise checkpoint.refusal(
            f"holds weights that transformers cannot join into a {type(skeleton).__name__}'s, as "
            "when some of a layer's experts are missing",
            "Save the whole model again with `save_pretrained`.",
        ) from None
    return dict(report)


def _weights(names: Collection[str]) -> str:
    return f"{counted(len(names), 'weight')} ({listed(sorted(names))})"
