"""An order: the sequence in which tasks are learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from olora_ray.data import derived_names
from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.olora import ORDERS


@dataclass(frozen=True)
class Order:
    """A sequence of tasks."""

    name: str
    """The number of one of O-LoRA's orders, or else the value of `--tasks` that gives it."""
    tasks: tuple[str, ...]

    @classmethod
    def of(cls, tasks: Sequence[str]) -> Self:
        numbers = {known: str(number) for number, known in ORDERS.items()}
        numbers |= {known: name for name, known in superni.ORDERS.items()}
        return cls(numbers.get(tuple(tasks), derived_names.joined(tasks)), tuple(tasks))

    def __len__(self) -> int:
        return len(self.tasks)

    def __str__(self) -> str:
        return f"order {self.name}"
