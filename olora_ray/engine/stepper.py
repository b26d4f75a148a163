"""Steppers, which turn losses into optimizer steps: their base class, and the plain-PyTorch one.

The setting `backend` chooses between this file's stepper and the DeepSpeed ones in `zero.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from olora_ray.engine.flat import FlatParameters
from olora_ray.settings.declarations import Execution


class Stepper(ABC):
    """A stepper accumulates gradients on this worker and updates the weights, for one stage.

    The `forward` of its module returns the loss, and the terms to log.
    """

    shards_model = False
    """Whether the frozen weights are spread over the workers too.

    If so, all workers must call `accumulate` equally often, a call cannot be discarded, and the
    model is of no use after the stage.
    """

    def __init__(self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float) -> None:
        self.module, self.optimizer, self._max_grad_norm = module, optimizer, max_grad_norm
        self.parameters = [p for p in module.parameters() if p.requires_grad]
        self._gradients: list[Tensor] = []
        self._rate_factor = 1.0
        trained = sum(p.numel() for p in self.parameters)
        self._trains_most_weights = 2 * trained > sum(p.numel() for p in module.parameters())

    def accumulate(self, *inputs: Any) -> Tensor:
        """Add the gradients of one micro-batch to the step, and return its terms to log."""
        loss, terms = self.module(*inputs)
        if self._gradients and self._trains_most_weights:
            self._add_in_place(loss)
        else:
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            if self._gradients:
                torch._foreach_add_(self._gradients, gradients)
            else:
                self._gradients = [gradient.contiguous() for gradient in gradients]
        detached: Tensor = terms.detach()
        return detached

    def discard(self) -> None:
        """Forget what was accumulated since the last step."""
        self._gradients = []

    def scale_rate(self, factor: float) -> None:
        """Let the next steps take `factor` times the optimizer's first learning rate."""
        if factor == self._rate_factor:  # A method's own optimizer may have a schedule of its own.
            return
        self._rate_factor = factor
        for group in self.optimizer.param_groups:
            group["lr"] = factor * group.setdefault("initial_lr", group["lr"])

    @abstractmethod
    def step(self) -> Tensor:
        """Average the gradients over the workers, clip them and update the weights.

        Returns the gradients' norm before clipping.
        """

    @contextmanager
    def whole_weights(self) -> Iterator[None]:
        """Let every worker read the trained parameters whole, inside the `with` block."""
        yield

    def close(self) -> None:
        """Free what the stage needed. The model keeps its trained weights."""
        self.discard()

    def _add_in_place(self, loss: Tensor) -> None:
        """Add to the gradients without a second set of them, at one operation for each."""
        for parameter, gradient in zip(self.parameters, self._gradients, strict=True):
            parameter.grad = gradient
        try:
            loss.backward(inputs=self.parameters)
        finally:
            for parameter in self.parameters:
                parameter.grad = None

    def _take_gradients(self) -> dict[Tensor, Tensor]:
        """Return the accumulated gradients by parameter, and keep no reference to them."""
        gradients: dict[Tensor, Tensor] = dict(zip(self.parameters, self._gradients, strict=True))
        self.discard()
        return gradients


class TorchStepper(Stepper):
    """Plain PyTorch on one worker.

    It joins the parameters and clips their gradients exactly as the DeepSpeed stepper would, so
    on a CPU it learns the same bytes as ZeRO-0, 1 or 2 on one worker. No step waits for a GPU.
    """

    def __init__(
        self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float, execution: Execution
    ) -> None:
        super().__init__(module, optimizer, max_grad_norm)
        self._flat = FlatParameters(optimizer, join=execution.zero_stage > 0)
        self._clip = _clip_like_zero if execution.zero_stage else clip_like_torch

    def step(self) -> Tensor:
        self._flat.set_gradients(self._take_gradients())
        norm = self._clip(list(self._flat.weights), self._max_grad_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def close(self) -> None:
        super().close()
        self._flat.release()


def clip_like_torch(weights: list[nn.Parameter], max_norm: float) -> Tensor:
    """Clip the gradients in fp32, and return their norm before clipping."""
    return nn.utils.clip_grad_norm_(weights, max_norm, foreach=True)


def _clip_like_zero(weights: list[nn.Parameter], max_norm: float) -> Tensor:
    """Clip the gradients with the roundings of ZeRO-1 and 2, and return their norm before that.

    Those sum the squares of each gradient in fp64, and round the sum to fp32 before they take its
    root. See `get_grad_norm_direct` and `unscale_and_clip_grads` in DeepSpeed's stage_1_and_2.py.
    """
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    norms = torch.stack(torch._foreach_norm(gradients, 2, dtype=torch.float64))
    norm: Tensor = torch.linalg.vector_norm(norms.square().float().sqrt())
    excess = ((norm + 1e-6) / max_norm).clamp(min=1.0)
    torch._foreach_mul_(gradients, excess.reciprocal())
    return norm
