"""The tokens at which a model's answers start and end."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from olora_ray.backbone.batch import IGNORED


def end_tokens(network: Any, tokenizer: Any) -> tuple[int, ...]:
    """Return every token that ends an answer. The first is the one that training teaches.

    The others are those at which stock `generate` stops, such as a chat model's end of turn.
    """
    listed = network.generation_config.eos_token_id
    others = [listed] if isinstance(listed, int) else listed or []
    known = [token for token in others if token is not None and 0 <= token < len(tokenizer)]
    return tuple(dict.fromkeys([tokenizer.eos_token_id, *known]))


def until_end(tokens: list[int], ends: Sequence[int]) -> list[int]:
    """Cut an answer at its first end token, and put `ends[0]`, which spells nothing, there."""
    length = next((index for index, token in enumerate(tokens) if token in ends), None)
    return tokens if length is None else [*tokens[:length], ends[0]]


def shifted(network: Any, targets: Tensor) -> Tensor:
    """Return the inputs of an encoder-decoder's decoder: the targets, moved one place right."""
    if own := getattr(network, "prepare_decoder_input_ids_from_labels", None):
        moved: Tensor = own(targets)
        return moved
    moved = pad(targets[:, :-1], (1, 0), value=network.config.decoder_start_token_id)
    return moved.where(moved != IGNORED, network.config.pad_token_id)


def greedy_settings(network: Any, tokenizer: Any) -> dict[str, Any]:
    """Return the whole `GenerationConfig` under which stock `generate` answers as scoring does."""
    ends = end_tokens(network, tokenizer)
    padding = ends[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id
    settings = {"eos_token_id": list(ends), "pad_token_id": padding}
    if network.config.is_encoder_decoder:
        settings["decoder_start_token_id"] = int(shifted(network, torch.tensor([ends[:1]])))
    return settings
