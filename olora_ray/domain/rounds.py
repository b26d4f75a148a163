"""The tasks that siblings are scored on, round by round.

Analysis works out the first round of a stored study from this, so it must never change.
"""

import math
from functools import lru_cache

from olora_ray.domain.ids import digest

_SHARES = 1 / 4, 1 / 2, 1


@lru_cache(maxsize=4096)
def rounds_of(seen: tuple[str, ...]) -> list[tuple[str, ...]]:
    """List each round's tasks: the last of `seen`, and a growing random sample of the others."""
    *old, new = seen
    drawn = sorted(old, key=lambda task: digest(seen, task))
    sizes = sorted({math.ceil(len(old) * share) for share in _SHARES})
    return [(*sorted(drawn[:size], key=old.index), new) for size in sizes]
