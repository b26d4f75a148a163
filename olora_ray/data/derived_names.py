"""The names of derived tasks, and the short names of whole orders of them.

`dbpedia:split7` stands for `dbpedia:1of7` to `dbpedia:7of7`, and `dbpedia:permuted3` for
`dbpedia:perm1` to `dbpedia:perm3`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from olora_ray.data.benchmarks import superni

_COUNT = "([1-9][0-9]{0,5})"
_SHORT_NAME = re.compile(f"(split|permuted){_COUNT}")
_DERIVED_NAME = re.compile(f"{_COUNT}of{_COUNT}|perm{_COUNT}")


class Derivation(NamedTuple):
    """How a task is derived: as one of some groups of labels, or under a permutation."""

    origin: str
    """The task that it is derived from."""
    group: int = 1
    groups: int = 1
    permutation: int = 0


def expanded(name: str) -> list[str]:
    """Return the tasks that a short name or an order of SuperNI stands for, or else `[name]`."""
    if name in superni.ORDERS:
        return list(superni.ORDERS[name])
    origin, _, kind = name.rpartition(":")
    if not (origin and (found := _SHORT_NAME.fullmatch(kind.lower()))):
        return [name]
    count = int(found[2])
    form = f"{{}}of{count}" if found[1] == "split" else "perm{}"
    return [f"{origin}:{form.format(number)}" for number in range(1, count + 1)]


def derivation(name: str) -> Derivation | None:
    """Parse the name of a derived task. Return None for any other name."""
    origin, _, kind = name.rpartition(":")
    if not (origin and (found := _DERIVED_NAME.fullmatch(kind.lower()))):
        return None
    group, groups, permutation = found.groups()
    return Derivation(origin, int(group or 1), int(groups or 1), int(permutation or 0))


def joined(tasks: Sequence[str]) -> str:
    """Return the value of `--tasks` for these tasks, as a short name if there is one."""
    origin = tasks[0].rpartition(":")[0] if tasks else ""
    short_names = (f"{origin}:{kind}{len(tasks)}" for kind in ("split", "permuted"))
    return next((name for name in short_names if expanded(name) == list(tasks)), ",".join(tasks))
