"""Find and replace the layers of a network, whatever its family calls them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.models.t5.modeling_t5 import T5LayerNorm
from transformers.pytorch_utils import Conv1D

from olora_ray.backbone.kernels import frozen_rms_norm
from olora_ray.backbone.products import Linear
from olora_ray.settings.declarations import ALL_LINEAR

# Layers that give queries, keys and values at once. In a state-space model it is `in_proj`.
_FUSED = ("c_attn", "query_key_value", "qkv_proj", "Wqkv", "wqkv", "W_pack", "qkv", "in_proj")
# The same in layers of linear attention or recurrence, which hybrid models mix with attention.
_FUSED_IN_HYBRIDS = ("in_proj_qkv", "in_proj_qkvz", "linear_x")
_OTHER_NAMES = {
    "q": ("query", "q_lin", "query_proj", "wq", "q_b_proj", *_FUSED, *_FUSED_IN_HYBRIDS),
    "k": ("key", "k_lin", "key_proj", "wk", "kv_b_proj", *_FUSED, *_FUSED_IN_HYBRIDS),
    "v": ("value", "v_lin", "value_proj", "wv", "kv_b_proj", *_FUSED, *_FUSED_IN_HYBRIDS),
}
_BLOCK = re.compile(r".*?\.\d+(?=\.)")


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


def blocks(layers: Iterable[str]) -> dict[str, list[str]]:
    """Group the names of layers by the numbered block that holds them, such as `model.layers.3`."""
    groups = defaultdict(list)
    for name in layers:
        if block := _BLOCK.match(name):
            groups[block[0]].append(name)
    return dict(groups)


def used_by_text(network: Any, weights: Iterable[str], *, generates: bool = True) -> list[str]:
    """Keep the names of the weights that bear on a text's answer, or else on its embedding."""
    parts = [network]
    if not generates and network.config.is_encoder_decoder:
        parts = [network.get_encoder()]
    elif generates and is_multimodal(network):
        parts = [network.get_decoder(), network.get_output_embeddings()]
    used = {layer for part in parts for layer in part.modules()}
    return [
        name
        for name in weights
        if network.get_submodule(name.rpartition(".")[0]) in used and not name.startswith("pooler.")
    ]


def position_limit(network: Any, side: str) -> int | None:
    """Return how many tokens the "encoder" or the "decoder" reads. T5 and others have no limit.

    A network with one stack gives the same for both.
    """
    config, stack = network.config, network
    if config.is_encoder_decoder:
        stack = network.get_encoder() if side == "encoder" else network.get_decoder()
        config = getattr(config, side, config)
    config = getattr(config, "text_config", config)
    names = f"max_{side}_position_embeddings", "max_position_embeddings", "max_seq_len"
    limits = [getattr(config, name, None) for name in (*names, "max_target_positions")]
    limit: int | None = next((limit for limit in limits if limit and limit > 0), None)
    for name, table in stack.named_modules():
        # RoBERTa and its kin count positions from after the index of their padding.
        is_table = name.endswith("position_embeddings") and isinstance(table, nn.Embedding)
        if limit and is_table and table.padding_idx is not None:
            return min(limit, int(table.num_embeddings - table.padding_idx - 1))
    return limit


def embedding_width(network: Any) -> int:
    """Return the width of an embedded token, which is also that of a soft prompt's vectors."""
    return int(network.get_input_embeddings().embedding_dim)


def is_multimodal(network: Any) -> bool:
    """Tell whether a decoder-only network also has layers for other inputs, such as images."""
    config = getattr(network, "config", None)
    return hasattr(config, "text_config") and not network.config.is_encoder_decoder


def family_names(network: Any, names: Sequence[str]) -> tuple[str, ...]:
    """Translate names such as `q` into the model's own, such as `q_proj`, `query` or `c_attn`.

    In a hybrid model, blocks of another kind add their own name for that layer.
    """
    if ALL_LINEAR in names:
        others = family_names(network, [name for name in names if name != ALL_LINEAR])
        return tuple(sorted({*_all_linear(network), *others}))
    layers = projections(network)
    groups = [layers, *blocks(layers).values()]
    endings = [{name.rpartition(".")[2] for name in group} for group in groups]
    found = [own for name in names for own in _own_names(name, endings)]
    return tuple(found if found == list(names) else dict.fromkeys(found))


def _own_names(name: str, groups: Sequence[set[str]]) -> list[str]:
    """Return enough of the usual names for `name` that each group which has any of them has one."""
    usual = name, f"{name}_proj", *_OTHER_NAMES.get(name, ())
    found: list[str] = []
    for group in groups:
        if group.isdisjoint(found):
            found += [one for one in usual if one in group][:1]
    return found or [name]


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
    """Give the linear layers, GELU's tanh form and T5's norm faster ways to the same result."""
    for name, layer in list(network.named_modules()):
        if type(layer) is NewGELUActivation:
            network.set_submodule(name, nn.GELU(approximate="tanh"))
        elif type(layer) is T5LayerNorm:
            layer.__class__ = _RmsNorm
        elif type(layer) is nn.Linear:
            layer.__class__ = Linear


class _RmsNorm(T5LayerNorm):
    """T5's layer norm, as one operation."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        shape, states = hidden_states.shape[-1:], hidden_states.to(self.weight.dtype)
        if states.device.type == "cpu" and not self.weight.requires_grad:
            return frozen_rms_norm(states, self.weight, self.variance_epsilon)
        return nn.functional.rms_norm(states, shape, self.weight, self.variance_epsilon)


class LinearWithHistory(nn.Linear):
    """A bf16 projection that keeps the sum of its earlier updates apart from its weight.

    Adding a small update to a large bf16 weight leaves many entries as they were, which would look
    like forgetting. So the updates get a product of their own. It enters the main product as the
    bias, which the kernel adds before it rounds.
    """

    def __init__(self, base: nn.Linear, a: Tensor, b: Tensor) -> None:
        super().__init__(base.in_features, base.out_features, bias=False, device="meta")
        self.weight, self.bias = base.weight, base.bias
        dense_is_cheaper = a.numel() + b.numel() >= base.weight.numel()
        chain = [b @ a] if dense_is_cheaper else [a, b]
        self.history = [factor.to(base.weight) for factor in chain]

    def forward(self, input: Tensor) -> Tensor:
        rows = change = input.flatten(end_dim=-2)
        for factor in self.history:
            change = nn.functional.linear(change, factor)
        if self.bias is not None:
            change = change + self.bias
        return torch.addmm(change, rows, self.weight.T).view(*input.shape[:-1], -1)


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
