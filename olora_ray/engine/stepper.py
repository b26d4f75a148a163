"""Steppers, which turn losses into optimizer steps: their base class, and the plain-PyTorch ones.

The setting `backend` chooses between `TorchStepper` and the DeepSpeed ones in `zero.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from olora_ray.backbone.team import Team
from olora_ray.engine.flat import FlatParameters, average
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

    @contextmanager
    def editing_gradients(self, team: Team) -> Iterator[list[Tensor]]:
        """Yield the whole gradient of each of `parameters`. Every worker must change them alike."""
        average(self._gradients, team)  # The step averages again, which changes nothing.
        yield self._gradients

    @contextmanager
    def editing_weights(self) -> Iterator[None]:
        """Let every worker change the trained parameters alike, inside the `with` block."""
        yield

    @property
    def was_bypassed(self) -> bool:
        """Whether the method has changed the parameters or the optimizer so that steps miss it."""
        return any(map(gradient_hooks, self.parameters)) or has_step_hooks(self.optimizer)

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

    @property
    def was_bypassed(self) -> bool:
        return super().was_bypassed or not self._flat.is_linked

    def close(self) -> None:
        super().close()
        self._flat.release()


class UnjoinedStepper(Stepper):
    """Plain PyTorch on any number of workers, with the model's own parameters in the optimizer.

    It serves a method with its own kind of optimizer, or with PyTorch's hooks on that or on the
    parameters. All of those meet what they would on one worker with one micro-batch: the whole
    gradient, once a step.
    """

    def __init__(
        self, module: nn.Module, optimizer: Optimizer, max_grad_norm: float, team: Team
    ) -> None:
        super().__init__(module, optimizer, max_grad_norm)
        self._team = team

    def accumulate(self, *inputs: Any) -> Tensor:
        """Accumulate with the parameters' hooks held back, since this is only part of a step."""
        held = [(hooks, dict(hooks)) for p in self.parameters for hooks in gradient_hooks(p)]
        for hooks, _ in held:
            hooks.clear()
        try:
            return super().accumulate(*inputs)
        finally:
            for hooks, functions in held:
                hooks.update(functions)

    def step(self) -> Tensor:
        average(self._gradients, self._team)
        torch.autograd.backward(self.parameters, self._gradients)  # It calls their hooks.
        self.discard()
        norm = clip_like_torch(self.parameters, self._max_grad_norm)
        self.optimizer.step()
        self.module.zero_grad()
        return norm

    @property
    def was_bypassed(self) -> bool:
        return False


def gradient_hooks(parameter: Tensor) -> list[dict[int, Callable[..., Any]]]:
    """Return PyTorch's tables of hooks on a parameter's gradient, unless they are empty."""
    tables = parameter._backward_hooks, parameter._post_accumulate_grad_hooks
    return [hooks for hooks in tables if hooks]


def has_step_hooks(optimizer: Optimizer) -> bool:
    """Tell whether an optimizer has PyTorch's hooks around its step, or a `step` put on it."""
    hooks = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
    return any(hooks) or "step" in vars(optimizer)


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
