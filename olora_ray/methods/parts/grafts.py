"""Grafts: layers that are wrapped around a model's linear layers, and can be taken off again."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.layers import projections
from olora_ray.backbone.model import Model
from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.examples import Examples
from olora_ray.methods.base import State
from olora_ray.utils.errors import InputError

FEED_FORWARD_END = ("wo", "down_proj", "fc2", "dense_4h_to_h", "mlp.c_proj", "fc_out")
"""What the model families call the last projection of a feed-forward block."""

_INSPECTED_ROWS = 16


class Graft(nn.Module):
    """A layer that wraps the linear layer `base`, and acts on each token alone.

    Its `weights` become attributes, in fp32. Those named in `trainable` are trained.
    """

    def __init__(self, base: nn.Linear, weights: State, trainable: Collection[str] = ()) -> None:
        super().__init__()
        # A stored state has no key order, but that of the parameters decides how sums round.
        self.base, self.names = base, sorted(weights)
        for name in self.names:
            own = weights[name].to(base.weight.device, copy=True)
            self.register_parameter(name, nn.Parameter(own, requires_grad=name in trainable))

    @property
    def weight(self) -> Tensor:
        """The wrapped layer's weight, since T5 reads its dtype."""
        return self.base.weight

    def shares(self, inputs: Tensor) -> Tensor:
        """Return how much each token uses each part of the graft: (..., parts)."""
        return inputs.new_ones(*inputs.shape[:-1], 1)


class Grafts:
    """The grafts that are on a model at present, by the name of the layer that each wraps."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.layers: dict[str, Graft] = {}

    def put(self, layers: Mapping[str, Graft]) -> None:
        self.layers |= layers
        for name, graft in layers.items():
            self._model.network.set_submodule(name, graft.train(self._model.network.training))

    def clear(self) -> None:
        for name, graft in self.layers.items():
            self._model.network.set_submodule(name, graft.base)
        self.layers = {}

    def state(self, *only: str) -> State:
        """Copy the grafts' weights to the CPU: all of them, or `only` those with these names."""
        return {
            f"{layer}:{name}": getattr(graft, name).detach().to("cpu", copy=True)
            for layer, graft in self.layers.items()
            for name in only or graft.names
        }

    def mean_shares(self, measure: str, examples: Examples) -> list[Diagnostic]:
        """Average each graft's `shares` over the tokens of a few rows, for the `internals` table.

        The rows go through the model one at a time, so that no token is padding.
        """
        seen: dict[str, list[Tensor]] = defaultdict(list)

        def note(layer: str, graft: Graft, inputs: tuple[Tensor]) -> None:
            seen[layer].append(graft.shares(*inputs).flatten(end_dim=-2).float())

        hooks = [g.register_forward_pre_hook(partial(note, n)) for n, g in self.layers.items()]
        try:
            with self._model.inference():
                for row in np.unique(np.linspace(0, len(examples) - 1, _INSPECTED_ROWS, dtype=int)):
                    self._model.forward(Batch.of(examples, row[None], self._model.device))
        finally:
            for hook in hooks:
                hook.remove()
        return [
            Diagnostic(measure, share, part, layer)
            for layer, tokens in seen.items()
            for part, share in enumerate(torch.cat(tokens).mean(dim=0).tolist(), start=1)
        ]


def linear_layers(network: nn.Module, endings: Collection[str]) -> dict[str, nn.Linear]:
    """Return the linear layers whose names have these endings. Refuse a model with none."""
    if not (found := projections(network, endings)):
        raise InputError(f"the method needs linear layers called one of: {', '.join(endings)}.")
    return found


def by_layer(state: State) -> dict[str, State]:
    """Split a state with keys such as "layer:name" into one state for each layer."""
    layers: dict[str, State] = defaultdict(dict)
    for key, value in state.items():
        layer, _, name = key.rpartition(":")
        layers[layer][name] = value
    return layers


def normal(seed: int, *shape: int, std: float = 0.02) -> Tensor:
    """Draw normal noise from a generator of its own."""
    return std * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def count(state: State) -> int:
    """Count the entries of a state."""
    return sum(value.numel() for value in state.values())
