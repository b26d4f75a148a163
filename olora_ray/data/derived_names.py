"""Names of the streams that are made from one task, and of their members.

`dbpedia:split7` stands for `dbpedia:1of7` to `dbpedia:7of7`, and `dbpedia:permuted3` for
`dbpedia:perm1` to `dbpedia:perm3`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from olora_ray.data.benchmarks import superni

_COUNT = "([1-9][0-9]{0,5})"
_STREAM = re.compile(f"(split|permuted){_COUNT}")
_MEMBER = re.compile(f"{_COUNT}of{_COUNT}|perm{_COUNT}")


class Member(NamedTuple):
    origin: str
    """The task that it is made from."""
    group: int = 1
    groups: int = 1
    permutation: int = 0


def expanded(name: str) -> list[str]:
    """The members of a stream, or of an order of SuperNI. Any other name stands for itself."""
    if name in superni.ORDERS:
        return list(superni.ORDERS[name])
    origin, _, kind = name.rpartition(":")
    if not (origin and (found := _STREAM.fullmatch(kind.lower()))):
        return [name]
    count = int(found[2])
    form = f"{{}}of{count}" if found[1] == "split" else "perm{}"
    return [f"{origin}:{form.format(number)}" for number in range(1, count + 1)]


def member(name: str) -> Member | None:
    origin, _, kind = name.rpartition(":")
    if not (origin and (found := _MEMBER.fullmatch(kind.lower()))):
        return None
    group, groups, permutation = found.groups()
    return Member(origin, int(group or 1), int(groups or 1), int(permutation or 0))


def joined(tasks: Sequence[str]) -> str:
    """What `--tasks` takes for this sequence."""
    origin = tasks[0].rpartition(":")[0] if tasks else ""
    streams = (f"{origin}:{kind}{len(tasks)}" for kind in ("split", "permuted"))
    return next((name for name in streams if expanded(name) == list(tasks)), ",".join(tasks))
