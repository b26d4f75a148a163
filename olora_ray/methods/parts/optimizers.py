"""The optimizers that the setting `optimizer` names, set up as transformers' `Trainer` does."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.optim import Optimizer
from transformers.optimization import Adafactor

from olora_ray.settings.declarations import OptimizerName


def adamw(parameters: list[nn.Parameter], rate: float) -> Optimizer:
    return torch.optim.AdamW(parameters, lr=rate, weight_decay=0.0, fused=True)


def adafactor(parameters: list[nn.Parameter], rate: float) -> Optimizer:
    """Build an Adafactor that follows the given rate, and no schedule or scale of its own."""
    made: Optimizer = Adafactor(parameters, lr=rate, relative_step=False, scale_parameter=False)
    return made


def sgd(parameters: list[nn.Parameter], rate: float) -> Optimizer:
    """Build plain gradient descent, without momentum."""
    return torch.optim.SGD(parameters, lr=rate)


@dataclass(frozen=True)
class OptimizerSpec:
    """An optimizer, and what the engine and the estimates need to know of it."""

    build: Callable[[list[nn.Parameter], float], Optimizer]
    can_shard: bool
    """Whether it treats each entry alone, which ZeRO 1 to 3 rely on."""
    moments: int
    """How many numbers it keeps for each trained entry."""


OPTIMIZERS: dict[OptimizerName, OptimizerSpec] = {
    "adamw": OptimizerSpec(adamw, can_shard=True, moments=2),
    # It keeps one number for each row and column of a matrix, so it needs every matrix whole.
    "adafactor": OptimizerSpec(adafactor, can_shard=False, moments=0),
    "sgd": OptimizerSpec(sgd, can_shard=True, moments=0),
}
