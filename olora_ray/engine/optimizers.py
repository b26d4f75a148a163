"""Build the optimizer of a stage, as transformers' `Trainer` would for the same settings."""

import re

from torch import nn
from torch.optim import Optimizer

from olora_ray.methods.base import Method
from olora_ray.methods.parts.optimizers import OPTIMIZERS
from olora_ray.settings.declarations import StageSettings
from olora_ray.utils.errors import InputError

_BIAS_OR_NORM = re.compile(r"bias|layernorm|rmsnorm|(^|[._])norm($|\.)", re.IGNORECASE)


def build_optimizer(method: Method, settings: StageSettings) -> Optimizer:
    """Build the optimizer for what `method` has made trainable."""
    network = method.model.network
    parameters = [weight for weight in network.parameters() if weight.requires_grad]
    build = OPTIMIZERS[settings.optimizer].build if settings.optimizer else method.optimizer
    optimizer = build(parameters, settings.learning_rate)
    if settings.weight_decay:
        _add_weight_decay(optimizer, network, settings.weight_decay)
    return optimizer


def can_shard(method: type[Method], settings: StageSettings) -> bool:
    """Tell whether a stage's optimizer is still right on parameters that are joined and split."""
    return OPTIMIZERS[settings.optimizer].can_shard if settings.optimizer else method.can_shard


def _add_weight_decay(optimizer: Optimizer, network: nn.Module, decay: float) -> None:
    """Split each parameter group in two: one that decays, and one for biases and norms."""
    if "weight_decay" not in optimizer.defaults:
        raise InputError(
            f"weight_decay is {decay:g}, but the method's own optimizer, "
            f"{type(optimizer).__name__}, has none.\n"
            "Use --set weight_decay=0, or choose another with --set optimizer=NAME."
        )
    spared = {weight for name, weight in network.named_parameters() if _BIAS_OR_NORM.search(name)}
    for layer in network.modules():
        if isinstance(layer, nn.LayerNorm):
            spared.update(layer.parameters())
    groups = []
    for group in optimizer.param_groups:
        decaying = [weight for weight in group["params"] if weight not in spared]
        others = [weight for weight in group["params"] if weight in spared]
        groups.append(group | {"params": decaying, "weight_decay": decay})
        groups.append(group | {"params": others, "weight_decay": 0.0})
    optimizer.param_groups = [group for group in groups if group["params"]]
