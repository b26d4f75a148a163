"""Many small parameters as a few large ones, since ZeRO does work of its own for each."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

_CHUNK = 2**22
"""Entries. T5-large's adapters fit in one, and ZeRO's passing copies of one stay small."""


class FlatParameters(nn.Module):
    """Takes the place of an optimizer's parameters. Called, it hands their gradients over."""

    def __init__(self, optimizer: Optimizer, *, join: bool) -> None:
        """Without `join` they keep their shapes, for an optimizer that reads those."""
        super().__init__()
        self._members: list[list[nn.Parameter]] = []
        self._join, self.weights, groups = join, nn.ParameterList(), []
        for group in optimizer.param_groups:
            for members in _chunks(group["params"], _CHUNK if join else 0):
                whole = nn.Parameter(self._joined([member.detach() for member in members]))
                self._members.append(members)
                self.weights.append(whole)
                groups.append(group | {"params": [whole]})
                _point_into(whole, members)
        optimizer.param_groups = groups

    def relink(self) -> None:
        """Make the model's parameters views again, after DeepSpeed has moved the weights."""
        for whole, members in zip(self.weights, self._members, strict=True):
            _point_into(whole, members)

    def release(self) -> None:
        """Hold no memory any more. The model's parameters keep theirs."""
        self._members.clear()
        for whole in self.weights:
            whole.data, whole.grad = whole.new_empty(0), None

    def forward(self, give_up: Callable[[Tensor], Tensor]) -> Tensor:
        """A loss whose gradients are those that `give_up` returns for the model's parameters."""

        def take(members: list[nn.Parameter]) -> Tensor:
            return self._joined([give_up(member) for member in members])

        pairs = zip(self.weights, self._members, strict=True)
        return torch.stack([_Given.apply(whole, partial(take, own)) for whole, own in pairs]).sum()

    def _joined(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0].reshape(-1) if self._join else parts[0]
        return torch.cat([part.reshape(-1) for part in parts])


class _Given(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, gradient: Callable[[], Tensor]) -> Tensor:
        ctx.gradient = gradient
        return weight.new_zeros(())

    @staticmethod
    def backward(ctx: Any, _: Tensor) -> tuple[Tensor, None]:
        return ctx.gradient(), None


def _chunks(parameters: Sequence[nn.Parameter], size: int) -> Iterator[list[nn.Parameter]]:
    chunk, entries = list[nn.Parameter](), 0
    for parameter in parameters:
        if chunk and entries + parameter.numel() > size:
            yield chunk
            chunk, entries = [], 0
        chunk.append(parameter)
        entries += parameter.numel()
    if chunk:
        yield chunk


def _point_into(whole: Tensor, members: list[nn.Parameter]) -> None:
    parts = whole.detach().reshape(-1).split([member.numel() for member in members])
    for member, part in zip(members, parts, strict=True):
        member.data = part.view(member.shape)
