"""Turn losses into optimizer steps: the interface, and plain torch for one device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer


class TorchBackend:
    """Accumulates gradients on this worker and updates the weights. It lives for one stage.

    The module's `forward` returns the loss first, then anything else.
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
        entries = [sum(p.numel() for p in own) for own in (self.parameters, module.parameters())]
        self._is_large = 2 * entries[0] > entries[1]

    def accumulate(self, *inputs: Any) -> Tensor:
        """Add one micro-batch to the step, and return the module's second output."""
        loss, terms = self.module(*inputs)
        if self._gradients and self._is_large:
            self._add_in_place(loss)
        else:
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            if self._gradients:
                torch._foreach_add_(self._gradients, gradients)
            else:
                self._gradients = [gradient.contiguous() for gradient in gradients]
        detached: Tensor = terms.detach()
        return detached

    def _add_in_place(self, loss: Tensor) -> None:
        """It takes an operation for each parameter, but no second set of gradients."""
        for parameter, gradient in zip(self.parameters, self._gradients, strict=True):
            parameter.grad = gradient
        try:
            loss.backward(inputs=self.parameters)
        finally:
            for parameter in self.parameters:
                parameter.grad = None

    def discard(self) -> None:
        """Forget what was accumulated since the last step."""
        self._gradients = []

    def step(self) -> Tensor:
        """Average over the workers, clip and update. Returns the norm before clipping."""
        for parameter, gradient in zip(self.parameters, self._gradients, strict=True):
            parameter.grad = gradient
        norm = self._clip(self.parameters)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.discard()
        return norm

    @contextmanager
    def whole_weights(self) -> Iterator[None]:
        """Inside this, every worker can read the trained parameters."""
        yield

    def close(self) -> None:
        self.discard()

    def _clip(self, parameters: list[nn.Parameter]) -> Tensor:
        return nn.utils.clip_grad_norm_(parameters, self._max_grad_norm, foreach=True)
