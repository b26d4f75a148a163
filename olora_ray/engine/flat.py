"""Join many small parameters into a few large ones, since ZeRO has a fixed cost for each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from olora_ray.backbone.team import Team

T = TypeVar("T", bound=Tensor)

_CHUNK = 2**22
"""The most entries to join. T5-large's adapters fit, and ZeRO's temporary copies stay small."""


class FlatParameters(nn.Module):
    """Flat weights that replace the parameters in an optimizer.

    Each flat weight joins some of the model's parameters, its members. They become views of it,
    so a step on the flat weights updates the model.
    """

    def __init__(self, optimizer: Optimizer, *, join: bool) -> None:
        """Without `join`, each parameter keeps its shape, for an optimizer that reads shapes."""
        super().__init__()
        self._members: list[list[nn.Parameter]] = []
        self._join, self.weights = join, nn.ParameterList()
        for group in optimizer.param_groups:
            chunks = list(_chunks(group["params"], _CHUNK if join else 0))
            group["params"] = [self._add_weight(members) for members in chunks]

    def relink(self) -> None:
        """Make the model's parameters views again, after DeepSpeed has moved the flat weights."""
        for weight, members in zip(self.weights, self._members, strict=True):
            _point_into(weight, members)

    @property
    def is_linked(self) -> bool:
        """Whether every parameter of the model is still a view of its flat weight."""
        return all(
            member.untyped_storage().data_ptr() == weight.untyped_storage().data_ptr()
            for weight, members in zip(self.weights, self._members, strict=True)
            for member in members
        )

    def release(self) -> None:
        """Let go of all memory. The model's parameters keep theirs."""
        self._members.clear()
        for weight in self.weights:
            weight.data, weight.grad = weight.new_empty(0), None

    def set_gradients(self, gradients: dict[Tensor, Tensor]) -> None:
        """Give each flat weight the gradients of its members. This empties `gradients`."""
        for weight, members in zip(self.weights, self._members, strict=True):
            weight.grad = self._pop_gradient(gradients.pop, members)

    def forward(self, pop_gradient: Callable[[Tensor], Tensor]) -> Tensor:
        """Return a dummy loss, since DeepSpeed takes gradients only from a backward pass.

        That pass gives each flat weight what `pop_gradient` returns for its members.
        """
        losses = [
            _GivenGradient.apply(weight, partial(self._pop_gradient, pop_gradient, members))
            for weight, members in zip(self.weights, self._members, strict=True)
        ]
        return torch.stack(losses).sum()

    def _add_weight(self, members: list[nn.Parameter]) -> nn.Parameter:
        weight = nn.Parameter(self._joined([member.detach() for member in members]))
        self._members.append(members)
        self.weights.append(weight)
        _point_into(weight, members)
        return weight

    def _pop_gradient(self, pop: Callable[[Tensor], Tensor], members: list[nn.Parameter]) -> Tensor:
        """Join the members' gradients. Popping them frees each once it is copied."""
        return self._joined([pop(member) for member in members])

    def _joined(self, parts: list[Tensor]) -> Tensor:
        if not self._join:
            return parts[0]
        parts = [part.reshape(-1) for part in parts]
        # ZeRO would pad an odd length itself. On a CPU, the length decides how AdamW rounds the
        # last entries, so padding here keeps plain PyTorch equal to it.
        if sum(map(len, parts)) % 2:
            parts.append(parts[0].new_zeros(1))
        return torch.cat(parts) if len(parts) > 1 else parts[0]


class _GivenGradient(torch.autograd.Function):
    """A loss of 0, whose gradient with respect to `weight` is whatever `gradient()` returns."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, gradient: Callable[[], Tensor]) -> Tensor:
        ctx.gradient = gradient
        return weight.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient(), None


def average(tensors: Sequence[Tensor], team: Team) -> None:
    """Average tensors over the workers in place, with one exchange for many small ones."""
    for chunk in _chunks(tensors, _CHUNK) if team.size > 1 else ():
        mean = team.sum(nn.utils.parameters_to_vector(chunk)).div_(team.size)
        for tensor, part in zip(chunk, mean.split([one.numel() for one in chunk]), strict=True):
            tensor.copy_(part.view_as(tensor))


def _chunks(parameters: Sequence[T], size: int) -> Iterator[list[T]]:
    """Yield consecutive parameters with up to `size` entries in all. A larger one goes alone."""
    chunk, entries = list[T](), 0
    for parameter in parameters:
        if chunk and entries + parameter.numel() > size:
            yield chunk
            chunk, entries = [], 0
        chunk.append(parameter)
        entries += parameter.numel()
    if chunk:
        yield chunk


def _point_into(weight: Tensor, members: list[nn.Parameter]) -> None:
    sizes = [member.numel() for member in members]
    parts = weight.detach().reshape(-1)[: sum(sizes)].split(sizes)
    for member, part in zip(members, parts, strict=True):
        member.data = part.view(member.shape)
