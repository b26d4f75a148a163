"""Call a method's hooks around each optimizer step, alike under every stepper."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from olora_ray.backbone.global_state import seed_generators
from olora_ray.domain.stage import Stage
from olora_ray.domain.steps import LOGGED
from olora_ray.engine.stepper import Stepper
from olora_ray.methods.base import Method, State
from olora_ray.utils.errors import InputError, quote

Scalars = dict[str, NDArray[np.float64]]
"""A method's own value at each step, by name. It is NaN where the method gave none."""

_TAKEN = ("stage_id", "step", *LOGGED)


class StepHooks:
    """Takes the steps of one phase. A hook that the method does not define costs nothing."""

    def __init__(self, method: Method, stage: Stage, stepper: Stepper) -> None:
        self._method, self._stage, self._stepper = method, stage, stepper
        names = {weight: name for name, weight in method.trained_weights().items()}
        self._names = [names[weight] for weight in stepper.parameters]
        self._scalars: list[dict[str, float | Tensor]] = []

    def step(self, number: int) -> Tensor:
        """Take a step with the accumulated gradients, and return their norm before clipping."""
        method, stepper = self._method, self._stepper
        if self._defines("before_step"):
            with stepper.editing_gradients(method.team) as gradients:
                self._edit(method.before_step, gradients, number)
        norm = stepper.step()
        if self._defines("after_step"):
            with stepper.editing_weights():
                self._edit(method.after_step, stepper.parameters, number)
        if self._defines("step_scalars"):
            with stepper.whole_weights(), torch.no_grad():
                scalars = method.step_scalars().items()
                self._scalars.append({name: _checked(name, value) for name, value in scalars})
        return norm

    def scalars(self) -> Scalars:
        """Return the method's scalars of all steps, each as the mean over the workers."""
        if not self._scalars:
            return {}
        own = [{name: float(value) for name, value in step.items()} for step in self._scalars]
        by_worker = self._method.team.gather(own)
        return {
            name: _mean([[step.get(name, np.nan) for step in steps] for steps in by_worker])
            for name in dict.fromkeys(name for steps in by_worker for s in steps for name in s)
        }

    def _defines(self, hook: str) -> bool:
        found = getattr(self._method, hook)
        return getattr(found, "__func__", None) is not getattr(Method, hook)

    @torch.no_grad()
    def _edit(self, hook: Callable[[State], object], tensors: Sequence[Tensor], step: int) -> None:
        """Call a hook, and copy into `tensors` whatever it has put in their place."""
        # Each worker changes its own copy, so all must draw the same random numbers.
        seed_generators(self._method.team.device, self._stage.seed_for("hook", hook.__name__, step))
        own = dict(zip(self._names, tensors, strict=True))
        given = {name: tensor.detach() for name, tensor in own.items()}
        if hook(given) is not None or given.keys() != own.keys():
            raise InputError(
                f"{hook.__name__} must return nothing, and keep the keys that it is given.\n"
                "Change a tensor in place, or assign another to its key."
            )
        for name, tensor in own.items():
            if not given[name].is_set_to(tensor):
                tensor.copy_(given[name].clone())


def _checked(name: str, value: float | Tensor) -> float | Tensor:
    """Refuse a scalar that cannot be a column. A tensor is copied, and stays on its device."""
    if name in _TAKEN or not re.fullmatch(r"[A-Za-z][\w./-]{0,99}", str(name), re.ASCII):
        raise InputError(
            f"step_scalars cannot name a value {quote(name)}: a name starts with a letter, has "
            f"only letters, digits and _ . / -, and is none of {', '.join(_TAKEN)}."
        )
    if isinstance(value, Tensor) and value.numel() != 1:
        raise InputError(f"step_scalars: {name} has shape {tuple(value.shape)}. Give one number.")
    return value.detach().clone() if isinstance(value, Tensor) else float(value)


def _mean(by_worker: list[list[float]]) -> NDArray[np.float64]:
    """Average each step over the workers that gave a value."""
    values = np.array(by_worker)
    with np.errstate(invalid="ignore"):
        means: NDArray[np.float64] = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
    return means
