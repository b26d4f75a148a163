"""The values that one searched setting may take.

A sampler sees every range as the interval from 0 to 1, so that it needs to know nothing of
logarithms, rounding or exact zeros.
"""

import math
from dataclasses import dataclass
from typing import Any

from olora_ray.domain import ids

ZERO_BAND = 0.15
"""The share of a range with `zero: true` that stands for exactly 0."""
KIND, SEPARATOR = "kind", "/"
"""A dimension named `kfac/lambda1` exists only where the dimension `kind` is `kfac`."""


@dataclass(frozen=True)
class Span:
    """The numbers from `low` to `high`, and also 0 if `zero`."""

    low: float
    high: float
    log: bool
    zero: bool = False
    whole: bool = False

    def value(self, unit: float) -> float:
        """Map a number from 0 to 1 to a value of the range.

        The value is rounded to two digits, which keeps schedules readable and lets trials share
        stages.
        """
        if self.zero:
            if unit < ZERO_BAND:
                return 0 if self.whole else 0.0
            unit = (unit - ZERO_BAND) / (1 - ZERO_BAND)
        if self.log:
            exact = self.low * (self.high / self.low) ** unit
        else:
            exact = self.low + (self.high - self.low) * unit
        rounded = round(exact) if self.whole else float(f"{exact:.2g}")
        inside = min(max(rounded, self.low), self.high)
        return int(inside) if self.whole else inside

    def unit(self, value: Any) -> float | None:
        """Map a value back to a number from 0 to 1, or to None if it is outside the range."""
        if self.zero and value == 0:
            return ZERO_BAND / 2
        if value is None or not self.low <= value <= self.high:
            return None
        scale = math.log if self.log else float
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return min(ZERO_BAND + share * (1 - ZERO_BAND), 1.0) if self.zero else share

    def spelled(self) -> ids.Spelled:
        """Return the text that stands for this range in ids."""
        return ids.spell_span(self.low, self.high, self.log, self.zero, self.whole)

    def extremes(self) -> list[Any]:
        """List the values at the ends of the range, and the lowest one above its band for 0."""
        return [self.value(0), self.value(ZERO_BAND), self.value(1)]


@dataclass(frozen=True)
class Choice:
    """A list of values, each of which takes an equal part of the interval from 0 to 1."""

    values: tuple[Any, ...]

    @property
    def ordered(self) -> bool:
        """Whether neighbouring values are alike, as ranks are and names are not."""
        return all(isinstance(value, int | float) for value in self.values)

    def value(self, unit: float) -> Any:
        return self.values[min(int(unit * len(self.values)), len(self.values) - 1)]

    def unit(self, value: Any) -> float | None:
        """Return the middle of a value's part of the interval, or None if it is not listed."""
        if value not in self.values:
            return None
        return (self.values.index(value) + 0.5) / len(self.values)

    def spelled(self) -> ids.Spelled:
        return ids.spell_choice(self.values)

    def extremes(self) -> list[Any]:
        return list(self.values)


Range = Span | Choice
Point = dict[str, float]
"""A place in a search space: a number from 0 to 1 for each dimension."""
