"""Give each arm the one colour, marker and line that it has in every table and figure."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any, NamedTuple

from olora_ray.analysis.report.naming import NO_CONSTRAINT


class Look(NamedTuple):
    """How an arm is drawn. The fields are keywords of matplotlib's lines."""

    color: str
    marker: str
    linestyle: Any


# The colours are Okabe and Ito's and then Tol's, which colour-blind readers tell apart.
_COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #882255 #999933 #332288 #8C510A"
_MARKERS = "os^DvP<X>"
_LINES = ["-", "--", "-.", ":"]
_LOOKS = [
    Look(_COLOURS.split()[n % 10], _MARKERS[n % len(_MARKERS)], _LINES[n % len(_LINES)])
    for n in range(90)  # Ten colours and nine markers share no factor, so all of these differ.
]
_UNCONSTRAINED = Look("#222222", "s", (0, (4, 2)))
OTHER = Look("#A0A0A0", ".", "-")
"""The look of what is no arm of a table."""


def looks_of(groups: Iterable[Sequence[str]]) -> dict[str, Look]:
    """Give each name the next look in turn. Those of a group, and so of a figure, differ."""
    looks = {NO_CONSTRAINT: _UNCONSTRAINED}
    in_turn = cycle(_LOOKS)
    for names in groups:
        taken = {looks[name].color for name in names if name in looks}
        # A group of many names has to repeat colours, and then its markers tell them apart.
        is_crowded = len(names) > len(_COLOURS.split())
        free = (look for look in in_turn if is_crowded or look.color not in taken)
        for name in names[: len(_LOOKS)]:
            looks[name] = looks.get(name) or next(free)
    return looks
