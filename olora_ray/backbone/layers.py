"""Find and replace the layers of a network, whatever its family calls them."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.models.t5.modeling_t5 import T5LayerNorm
from transformers.pytorch_utils import Conv1D

ALL_LINEAR = "all-linear"
"""As in PEFT, the target that stands for every linear layer but the output head."""

# Layers that give queries, keys and values at once. In a state-space model it is `in_proj`.
_FUSED = ("c_attn", "query_key_value", "qkv_proj", "Wqkv", "wqkv", "W_pack", "qkv", "in_proj")
_OTHER_NAMES = {
    "q": ("query", "q_lin", "query_proj", "wq", "q_b_proj", *_FUSED),
    "k": ("key", "k_lin", "key_proj", "wk", "kv_b_proj", *_FUSED),
    "v": ("value", "v_lin", "value_proj", "wv", "kv_b_proj", *_FUSED),
}


def projections(network: Any, endings: Collection[str] | None = None) -> dict[str, nn.Linear]:
    """Return the linear layers that text passes through, by name.

    With `endings`, return only the layers whose name ends in one of them.
    """
    layers = {name: m for name, m in network.named_modules() if isinstance(m, nn.Linear)}
    if is_multimodal(network):
        text = [network.get_decoder(), network.get_output_embeddings()]
        used = {layer for part in text for layer in part.modules()}
        layers = {name: layer for name, layer in layers.items() if layer in used}
    if endings is None:
        return layers
    wanted = tuple(f".{ending}" for ending in endings)
    return {name: layer for name, layer in layers.items() if f".{name}".endswith(wanted)}


def embedding_width(network: Any) -> int:
    """Return the width of an embedded token, which is also that of a soft prompt's vectors."""
    return int(network.get_input_embeddings().embedding_dim)


def is_multimodal(network: Any) -> bool:
    """Tell whether a decoder-only network also has layers for other inputs, such as images."""
    config = getattr(network, "config", None)
    return hasattr(config, "text_config") and not network.config.is_encoder_decoder


def family_names(network: Any, names: Sequence[str]) -> tuple[str, ...]:
    """Translate names such as `q` into the model's own, such as `q_proj`, `query` or `c_attn`."""
    if ALL_LINEAR in names:
        others = family_names(network, [name for name in names if name != ALL_LINEAR])
        return tuple(sorted({*_all_linear(network), *others}))
    own = {name.rpartition(".")[2] for name in projections(network)}
    candidates = ((name, f"{name}_proj", *_OTHER_NAMES.get(name, ())) for name in names)
    found = [next((name for name in one if name in own), one[0]) for one in candidates]
    return tuple(found if found == list(names) else dict.fromkeys(found))


def _all_linear(network: Any) -> set[str]:
    """Return the shortest endings that name every projection but the head, and no other module."""
    head, layers = network.get_output_embeddings(), projections(network)
    # The linear layers of a multimodal network's other towers are left out by `projections`.
    taken = {
        ending
        for name, layer in network.named_modules()
        if layer is head or not isinstance(layer, nn.Linear)
        for ending in _endings(name)
    }
    return {
        next((ending for ending in _endings(name) if ending not in taken), name)
        for name, layer in layers.items()
        if layer is not head
    }


def _endings(name: str) -> list[str]:
    """Return "c", "b.c" and "a.b.c" for "a.b.c"."""
    parts = name.split(".")
    return [".".join(parts[start:]) for start in reversed(range(len(parts)))]


def fuse_operations(network: Any) -> None:
    """Replace GELU's tanh form and T5's norm, several operations each, by torch's single ones."""
    for name, layer in list(network.named_modules()):
        if type(layer) is NewGELUActivation:
            network.set_submodule(name, nn.GELU(approximate="tanh"))
        elif type(layer) is T5LayerNorm:
            layer.__class__ = _RmsNorm


class _RmsNorm(T5LayerNorm):
    """T5's layer norm, as one operation."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        shape, states = hidden_states.shape[-1:], hidden_states.to(self.weight.dtype)
        return nn.functional.rms_norm(states, shape, self.weight, self.variance_epsilon)


def replace_conv1d(network: Any) -> None:
    """Turn each of GPT-2's `Conv1D` layers into the linear layer that it equals."""
    network.conv1d_names = [n for n, layer in network.named_modules() if isinstance(layer, Conv1D)]
    for name in network.conv1d_names:
        old = network.get_submodule(name)
        network.set_submodule(name, _transposed(old, nn.Linear(old.nx, old.nf, device="meta")))


def restore_conv1d(network: Any) -> None:
    """Undo `replace_conv1d`, so that the network can be saved as transformers expects it."""
    for name in network.conv1d_names:
        old = network.get_submodule(name)
        with torch.device("meta"):  # Real weights would use up the caller's random numbers.
            new = Conv1D(*old.weight.shape)
        network.set_submodule(name, _transposed(old, new))


def _transposed(old: Any, new: nn.Module) -> nn.Module:
    new.weight = nn.Parameter(old.weight.detach().T.contiguous(), requires_grad=False)
    new.bias = old.bias
    return new
