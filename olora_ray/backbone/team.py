"""A worker's view of its group: its device, its rank, and ways to exchange values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """This worker's place in the default process group. A team of one needs no such group."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009 (immutable)
    rank: int = 0
    size: int = 1

    def sum(self, values: Tensor) -> Tensor:
        """Sum a tensor over all workers, in place."""
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def gather(self, value: T) -> list[T]:
        """Return every worker's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def broadcast(self, value: Any) -> Any:
        """Return the first worker's value on every worker."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def first(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call `function` on the first worker only, and give every worker its result."""
        result: T = self.broadcast(function(*arguments) if self.rank == 0 else None)
        return result
