"""Bottleneck adapters after each feed-forward block, alone or fused by attention."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, rms_norm

from olora_ray.backbone.model import Model
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State
from olora_ray.methods.parts.grafts import (
    FEED_FORWARD_END,
    Graft,
    Grafts,
    by_layer,
    linear_layers,
    normal,
)

ADAPTER, FUSION = ("down", "up"), ("query", "key", "value")
"""The names of the weights of an adapter, and of a fusion."""
IDENTITY_PULL = 0.01
"""The weight of the penalty that keeps a fusion's V near the identity."""


class Adapter(Graft):
    """A bottleneck adapter: z = h + up · relu(down · h), where h is the block's output."""

    down: Tensor
    up: Tensor

    def forward(self, inputs: Tensor) -> Tensor:
        hidden: Tensor = self.base(inputs)
        return hidden + linear(linear(hidden, self.down).relu(), self.up)


class Fusion(Adapter):
    """Attention over several stacked adapters: V · Σ_n softmax_n(Q·h · K·z_n) · z_n.

    `value` is V − I, since bf16 would round small changes of V away. Queries and keys come from
    normalised states: T5's are so large that the softmax would start out saturated.
    """

    query: Tensor
    key: Tensor
    value: Tensor

    def forward(self, inputs: Tensor) -> Tensor:
        shares, outputs = self._attend(inputs)
        mixed = (shares[..., None] * outputs).sum(dim=-2)
        return mixed + linear(mixed, self.value)

    def shares(self, inputs: Tensor) -> Tensor:
        return self._attend(inputs)[0]

    def _attend(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.base(inputs)
        narrow = torch.einsum("...d,nrd->...nr", hidden, self.down).relu()
        outputs = hidden[..., None, :] + torch.einsum("...nr,ndr->...nd", narrow, self.up)
        width = hidden.shape[-1:]
        wanted = linear(rms_norm(hidden, width), self.query) @ self.key
        scores = (wanted[..., None, :] * rms_norm(outputs, width)).sum(dim=-1)
        return scores.softmax(dim=-1), outputs


class Bottlenecks(Grafts):
    """The adapters or fusions that are on a model at present."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._ends = linear_layers(model.network, FEED_FORWARD_END)

    def one(self, state: State, *, trainable: bool = False) -> None:
        """Put the adapter of `state` on the model. An empty state leaves the model bare."""
        self.clear()
        for name, own in by_layer(state).items():
            weights = {n: own[n] for n in ADAPTER}
            self.put({name: Adapter(self._ends[name], weights, ADAPTER if trainable else ())})

    def fused(self, adapters: Sequence[State], fusion: State, *, trainable: bool = False) -> None:
        """Put several frozen adapters on the model, under the attention of `fusion`."""
        self.clear()
        for name, base in self._ends.items():
            weights = {n: torch.stack([a[f"{name}:{n}"] for a in adapters]) for n in ADAPTER}
            weights |= {n: fusion[f"{name}:{n}"] for n in FUSION}
            self.put({name: Fusion(base, weights, FUSION if trainable else ())})

    def distance_from_identity(self) -> Tensor:
        """Return Σ ‖V − I‖² over the layers."""
        fusions = [graft for graft in self.layers.values() if isinstance(graft, Fusion)]
        return torch.stack([fusion.value.square().sum() for fusion in fusions]).sum()

    def new_adapter(self, stage: Stage) -> State:
        """Return the state of a new adapter, which changes nothing yet."""
        state = {}
        for name, layer in self._ends.items():
            width, narrow = layer.out_features, _bottleneck_width(layer, stage.settings.reduction)
            seed = stage.seed_for("down", name)
            state[f"{name}:down"] = normal(seed, narrow, width, std=width**-0.5)
            state[f"{name}:up"] = torch.zeros(width, narrow)
        return state

    def new_fusion(self, stage: Stage) -> State:
        """Return the state of a new fusion, with random Q and K, and V = I."""
        state = State()
        for name, layer in self._ends.items():
            shape = layer.out_features, layer.out_features
            state |= {f"{name}:{n}": normal(stage.seed_for(n, name), *shape) for n in FUSION[:2]}
            state[f"{name}:value"] = torch.zeros(shape)
        return state


def is_fused(state: State) -> bool:
    return any(key.endswith(":query") for key in state)


def adapter_norm(state: State) -> float:
    """Return the Frobenius norm of up · down, over all layers."""
    norms = [(own["up"] @ own["down"]).norm() for own in by_layer(state).values()]
    return float(torch.stack(norms).norm())


def size(network: nn.Module, reduction: int, *, fused: bool) -> int:
    """Count the entries of one adapter and, if `fused`, of its fusion."""
    layers = linear_layers(network, FEED_FORWARD_END).values()
    adapter = sum(2 * layer.out_features * _bottleneck_width(layer, reduction) for layer in layers)
    fusion = sum(3 * layer.out_features * layer.out_features for layer in layers)
    return adapter + fusion if fused else adapter


def _bottleneck_width(layer: nn.Linear, reduction: int) -> int:
    return max(layer.out_features // reduction, 1)
