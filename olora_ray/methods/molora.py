"""MoLoRA: a mixture of LoRA experts."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State
from olora_ray.methods.parts.grafts import linear_layers, normal
from olora_ray.methods.parts.mixtures import Experts, Mixture
from olora_ray.settings.declarations import StageSettings


class _Loras(Experts):
    """A linear layer plus LoRA experts, which a router mixes for each token."""

    a: Tensor
    """(experts, rank, in)"""
    b: Tensor
    """(out, experts × rank)"""
    scale: Tensor
    dropout: nn.Module

    def forward(self, inputs: Tensor) -> Tensor:
        narrow = torch.einsum("...d,erd->...er", self.dropout(inputs), self.a)
        weighted = narrow * (self.scale * self.shares(inputs))[..., None]
        outputs: Tensor = self.base(inputs) + linear(weighted.flatten(-2), self.b)
        return outputs


class MoLoRA(Mixture):
    """A mixture with LoRA experts on each of the target modules."""

    @staticmethod
    def targets(network: nn.Module, settings: StageSettings) -> dict[str, nn.Linear]:
        return linear_layers(network, settings.target_modules)

    @staticmethod
    def new_experts(name: str, layer: nn.Linear, settings: StageSettings, seed: int) -> State:
        return {
            "a": normal(seed, settings.experts, settings.rank, layer.in_features),
            "b": torch.zeros(layer.out_features, settings.experts * settings.rank),
            "scale": torch.tensor([settings.alpha / settings.rank]),
        }

    def graft(self, name: str, base: nn.Linear, weights: State, stage: Stage | None) -> Experts:
        graft = _Loras(base, weights, ("router", "a", "b") if stage else ())
        graft.dropout = nn.Dropout(stage.settings.lora_dropout if stage else 0.0)
        return graft
