"""MoV: a mixture of (IA)³ vectors, which rescale keys, values and feed-forward activations."""

from torch import Tensor, nn

from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State
from olora_ray.methods.parts.grafts import FEED_FORWARD_END, linear_layers, normal
from olora_ray.methods.parts.mixtures import Experts, Mixture
from olora_ray.settings.declarations import StageSettings


class _ScaledOutputs(Experts):
    """A linear layer whose outputs are rescaled by a mixture of vectors."""

    changes: Tensor
    """(experts, width): each vector minus 1, since bf16 would round small changes of it away."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.base(inputs)
        return outputs + outputs * (self.shares(inputs) @ self.changes)


class _ScaledInputs(_ScaledOutputs):
    """A linear layer whose inputs are rescaled by a mixture of vectors."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.base(inputs + inputs * (self.shares(inputs) @ self.changes))
        return outputs


class MoV(Mixture):
    """A mixture with vectors on the keys, the values and the feed-forward activations."""

    @staticmethod
    def targets(network: nn.Module, settings: StageSettings) -> dict[str, nn.Linear]:
        attention = linear_layers(network, ("k", "v", "k_proj", "v_proj"))
        return attention | linear_layers(network, FEED_FORWARD_END)

    @staticmethod
    def new_experts(name: str, layer: nn.Linear, settings: StageSettings, seed: int) -> State:
        width = layer.in_features if name.endswith(FEED_FORWARD_END) else layer.out_features
        # Equal experts would take equal first steps under Adam, and leave the router only rounding
        # errors to follow. The noise has mean 0, so that an even mixture starts as no change.
        noise = normal(seed, settings.experts, width, std=0.01)
        return {"changes": noise - noise.mean(dim=0)}

    def graft(self, name: str, base: nn.Linear, weights: State, stage: Stage | None) -> Experts:
        kind = _ScaledInputs if name.endswith(FEED_FORWARD_END) else _ScaledOutputs
        return kind(base, weights, weights if stage else ())
