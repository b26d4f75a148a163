"""From `--order` and `--tasks` to orders of tasks that exist."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.derived_names import expanded
from olora_ray.data.orders import Order
from olora_ray.runs.schedules import published
from olora_ray.settings.rules import MAX_TASKS, stretched
from olora_ray.studies.arguments import InputArguments
from olora_ray.studies.keywords import listed
from olora_ray.utils.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OrderChoice:
    """The numbers of built-in orders or a list of tasks, as a flag or a file gives them."""

    where: str
    numbers: Sequence[int] | None = None
    tasks: Sequence[str] | None = None

    @classmethod
    def of(cls, arguments: InputArguments) -> Self | None:
        """Return the choice that the arguments make, or None if they name no tasks."""
        if arguments.order and arguments.tasks is not None:
            raise InputError("--tasks is not allowed with --order. Give one of them.")
        if arguments.order:
            return cls("--order", numbers=listed(arguments.order))
        if isinstance(arguments.tasks, str):
            return cls("--tasks", tasks=arguments.tasks.split(","))
        return None if arguments.tasks is None else cls("--tasks", tasks=arguments.tasks)

    @classmethod
    def whole_benchmark(cls, benchmark: str | None) -> Self:
        """Choose an order with all 15 tasks, for commands that need none named."""
        return cls("--order", numbers=[1 if benchmark == superni.NAME else 5])


def find_orders(
    choice: OrderChoice | None, source: WithDerivedTasks, benchmark: str | None
) -> list[Order]:
    """Turn a choice into orders, and refuse a task or a number that does not exist."""
    if choice and choice.tasks is not None:
        names = [task.strip() for task in choice.tasks if task.strip()]
        return [_order_of(names, source, choice.where)]
    if not (choice and choice.numbers):
        raise InputError("say which tasks to learn: --order N, from 1 to 6, or --tasks A,B,C.")
    known = ORDERS
    hint = "there are orders 1 to 6"
    if benchmark == superni.NAME:
        known = dict(enumerate(superni.ORDERS.values(), 1))
        hint = "SuperNI has orders 1 and 2"
    for number in choice.numbers:
        if number not in known:
            raise InputError(f"{choice.where}: {hint}, but no order {number}.")
    return [_order_of(known[n], source, choice.where) for n in dict.fromkeys(choice.numbers)]


def _order_of(names: Sequence[str], source: WithDerivedTasks, where: str) -> Order:
    names = [member for name in names for member in expanded(name)]
    if not 1 <= len(names) <= MAX_TASKS:
        raise InputError(f"{where} names {len(names):,} tasks; give 1 to {MAX_TASKS:,}.")
    tasks = [source.find(name, where) for name in names]
    [(commonest, count)] = Counter(tasks).most_common(1)
    if count > 1:
        raise InputError(f"{where} names {commonest} {count} times; each task may come once.")
    return Order.of(tasks)


def warn_of_lost_schedule(order: Order) -> None:
    """Warn if the tasks only start as a built-in order does, and so miss its published schedule."""
    for number, tasks in ORDERS.items():
        own = published(Order.of(tasks))
        shared = min(len(tasks), len(order))
        if own != published(order) and shared > 2 and tasks[:shared] == order.tasks[:shared]:
            fitted = {key: list(stretched(values, len(order))) for key, values in own.items()}
            flags = " ".join(f"--set '{key}={values}'" for key, values in fitted.items())
            log.warning(
                "warning: these tasks start as order %d does, but its published schedule applies "
                "only to that order itself. Here it is λ1 = %g and λ2 = %g.\n"
                "To keep its values, and its stages: %s",
                number,
                *published(order).values(),
                flags.replace(", ", ","),
            )
