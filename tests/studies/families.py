"""A tiny random model of each family, saved as a user's folder would be."""

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel
from transformers import AutoConfig, ByT5Tokenizer, Qwen2Tokenizer

from olora_ray.backbone.loading import auto_class
from olora_ray.testing.tiny import TOKENIZER

_GPT = {"n_embd": 32, "n_layer": 1, "n_head": 4}
_NEOX = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
_MLP = _NEOX | {"intermediate_size": 32}
_LLAMA = _MLP | {"num_key_value_heads": 2, "head_dim": 8}
_T5 = {"d_model": 32, "d_kv": 8, "num_heads": 4, "d_ff": 32, "num_layers": 1}
_T5 |= {"num_decoder_layers": 1, "decoder_start_token_id": 0}
_BART = {"d_model": 32, "decoder_start_token_id": 0, "forced_eos_token_id": None} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 32}.items()
}
_VISION = _MLP | {"image_size": 16, "patch_size": 8}
_HYBRID = _LLAMA | {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]}
_HYBRID |= {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
_HYBRID |= {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
_QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
_QWEN_VISION |= {"out_hidden_size": 32, "patch_size": 4, "num_position_embeddings": 16}

FAMILIES = {
    "t5": _T5,
    "byt5": _T5 | {"feed_forward_proj": "gated-gelu"},
    "mt5": _T5,
    "bart": _BART,
    "mbart": _BART | {"decoder_start_token_id": 1},
    "marian": _BART | {"scale_embedding": True},
    "pegasus": _BART | {"scale_embedding": True},
    "m2m_100": _BART,
    "gpt2": _GPT,
    "gptj": _GPT | {"rotary_dim": 4},
    "gpt_neox": _MLP,
    "opt": _NEOX | {"ffn_dim": 32, "word_embed_proj_dim": 32},
    "bloom": {"hidden_size": 32, "n_layer": 1, "n_head": 4},
    "falcon": _NEOX,
    "mpt": {"d_model": 32, "n_layers": 1, "n_heads": 4},
    "llama": _LLAMA,
    "mistral": _LLAMA | {"sliding_window": 16},
    "qwen3": _LLAMA,
    "phi3": _MLP | {"num_key_value_heads": 2},
    "gemma2": _LLAMA,
    "gemma3": {"text_config": _LLAMA, "vision_config": _VISION, "mm_tokens_per_image": 4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 1, "state_size": 4},
}
MIXED = {
    "qwen3_5_text": _HYBRID,
    "qwen3_5": {"text_config": _HYBRID, "vision_config": _QWEN_VISION},
    "lfm2": _LLAMA | {"num_hidden_layers": 2, "layer_types": ["conv", "full_attention"]},
    "mixtral": _LLAMA | {"num_local_experts": 3},
    "llava": {"text_config": _LLAMA, "vision_config": _VISION},
}
"""Families with layers of several kinds, or whose files name the weights otherwise than they do."""


def _tokenizer(family):
    if family == "qwen3_5":  # Transformers reads its vocabulary as Qwen's, whatever was saved.
        pieces = ["<pad>", "</s>", *sorted(ByteLevel.alphabet())]
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        return Qwen2Tokenizer(vocabulary, [], pad_token="<pad>", eos_token="</s>", unk_token=None)
    return ByT5Tokenizer() if family == "byt5" else TOKENIZER


def save(family, folder, kind=None, **changes):
    """`kind` is the class to save it as, if not the one that writes."""
    tokenizer = _tokenizer(family)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 0}
    shape = (FAMILIES | MIXED).get(family, _MLP) | changes
    if "text_config" in shape:
        shape["text_config"] = shape["text_config"] | tokens
    config = AutoConfig.for_model(family.replace("byt5", "t5"), **tokens | shape)
    torch.manual_seed(0)
    network = (
        getattr(transformers, kind)(config) if kind else auto_class(config).from_config(config)
    )
    with torch.no_grad():  # As they start, most say the same whatever they read.
        for weight in (weight for weight in network.parameters() if weight.dim() == 2):
            weight.add_(0.15 * torch.randn_like(weight))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
