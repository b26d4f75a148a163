"""Build the optimizer of a stage, as transformers' `Trainer` would for the same settings."""

import re
from dataclasses import replace

from torch import nn
from torch.optim import SGD, Adam, AdamW, Optimizer
from transformers.optimization import Adafactor

from olora_ray.engine.stepper import gradient_hooks, has_step_hooks
from olora_ray.methods.base import Method
from olora_ray.methods.parts.optimizers import OPTIMIZERS
from olora_ray.settings.declarations import Execution, StageSettings
from olora_ray.utils.errors import InputError

_STOCK = (AdamW, Adam, SGD, Adafactor)
_BIAS_OR_NORM = re.compile(r"bias|layernorm|rmsnorm|(^|[._])norm($|\.)", re.IGNORECASE)


def build_optimizer(method: Method, settings: StageSettings) -> Optimizer:
    """Build the optimizer for what `method` has made trainable."""
    network = method.model.network
    parameters = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = method.optimizer(parameters, settings.learning_rate)
    if settings.optimizer:
        if has_step_hooks(optimizer):
            raise InputError(
                f"optimizer is {settings.optimizer}, which would drop the hooks on the method's "
                "own optimizer.\nLeave `optimizer` unset, or move them into `before_step` and "
                "`after_step`."
            )
        optimizer = OPTIMIZERS[settings.optimizer].build(parameters, settings.learning_rate)
    if settings.weight_decay:
        _add_weight_decay(optimizer, network, settings.weight_decay)
    return optimizer


def execution_for(
    method: Method, settings: StageSettings, optimizer: Optimizer, asked: Execution
) -> Execution:
    """Turn ZeRO off where the optimizer would be wrong on parameters that are joined and split."""
    if needs_own_parameters(method, optimizer):
        return replace(asked, backend="torch", zero_stage=0, offload=False)
    can_shard = OPTIMIZERS[settings.optimizer].can_shard if settings.optimizer else method.can_shard
    if can_shard and not isinstance(optimizer, Adafactor):
        return asked
    return replace(asked, zero_stage=0, offload=False)


def needs_own_parameters(method: Method, optimizer: Optimizer) -> bool:
    """Tell whether a method's own code may look at the model's parameters as they are stepped."""
    has_gradient_hooks = any(map(gradient_hooks, method.trained_weights().values()))
    return has_gradient_hooks or has_step_hooks(optimizer) or type(optimizer) not in _STOCK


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
