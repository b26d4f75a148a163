"""Training recipes that may learn more than the usual one.

What a recipe gains at one task is smaller than the noise of a single stage. So whole runs try
these, before the survey looks at single tasks.
"""

import math
from collections.abc import Sequence

from olora_ray.search.space.ranges import Point, Range, Span
from olora_ray.search.space.space import Space

_RATE_FACTOR = 3
_EPOCH_FACTOR = 2
_DECAYS = ("linear", "cosine")


def bolder_recipes(kind: Space) -> list[Point]:
    """List a higher rate that decays, and then the same for more epochs, if the space has them.

    Each holds only the dimensions in which it differs from the first constant of the ladder.
    """
    usual = kind.ladder()[0]
    spans = {name: span for name, span in kind.dimensions(tied=True).items() if name != kind.weight}

    def raised(name: str, factor: float) -> Point:
        if name not in spans:
            return {}
        return _first_of(name, spans[name], _above(spans[name], usual[name], factor))

    faster, longer = raised("learning_rate", _RATE_FACTOR), raised("epochs", _EPOCH_FACTOR)
    if (span := spans.get("lr_schedule")) and span.value(usual["lr_schedule"]) not in _DECAYS:
        faster |= _first_of("lr_schedule", span, _DECAYS)
    return [faster | step for step in (faster, longer) if step]


def _above(span: Range, unit: float, factor: float) -> list[float]:
    """List values above the one at `unit`, first the nearest to `factor` times that."""
    now = span.value(unit)
    values = [min(now * factor, span.high)] if isinstance(span, Span) else span.values
    higher = [value for value in values if value > now]
    return sorted(higher, key=lambda value: abs(math.log(value / now / factor)))


def _first_of(name: str, span: Range, values: Sequence[float | str]) -> Point:
    """Return the first of the values that lies in the range as a point, or else an empty one."""
    units = (span.unit(value) for value in values)
    return next(({name: unit} for unit in units if unit is not None), {})
