"""Products with a frozen weight, by whichever of torch's two CPU libraries is faster."""

from typing import Any

import torch
from torch import Tensor, nn

from olora_ray.backbone.cpu import prefers_onednn

# Below these, the cost of a call to oneDNN outweighs its speed.
_LEAST_ROWS, _LEAST_WIDTH = 4, 256


def linear(states: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return states · weightᵀ + bias, as torch's `linear` does."""
    if not _suits_onednn(states, weight):
        return nn.functional.linear(states, weight, bias)
    # The view is made out here: autograd forbids changing one in place that a Function returns.
    product: Tensor = _OneDnnProduct.apply(states.flatten(end_dim=-2), weight)
    product = product.view(*states.shape[:-1], -1)
    return product if bias is None else product + bias


class Linear(nn.Linear):
    """A linear layer that uses the `linear` above."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def _suits_onednn(states: Tensor, weight: Tensor) -> bool:
    return (
        prefers_onednn()
        and states.device.type == "cpu"
        and states.dtype == weight.dtype == torch.float32
        and min(weight.shape) >= _LEAST_WIDTH
        and states.numel() >= _LEAST_ROWS * weight.shape[1]
        and not weight.requires_grad
        and not hasattr(weight, "ds_id")  # ZeRO-3 takes its weights away between the passes.
        and not torch.is_autocast_enabled("cpu")
    )


class _OneDnnProduct(torch.autograd.Function):
    """The operation that `torch.compile` emits for oneDNN, with the gradient that it lacks."""

    generate_vmap_rule = True

    @staticmethod
    def forward(states: Tensor, weight: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(states, weight, None, "none", [], "")
        return product

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(inputs[1])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (weight,) = ctx.saved_tensors
        return linear(gradient, weight.T), None
