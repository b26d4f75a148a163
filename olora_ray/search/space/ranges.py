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
_FEWEST_STEPS = 20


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

        The value is rounded, which keeps schedules readable and lets trials share stages. It keeps
        two digits, or as many as it takes to leave `_FEWEST_STEPS` across a narrow range.
        """
        if self.zero:
            if unit < ZERO_BAND:
                return 0 if self.whole else 0.0
            unit = (unit - ZERO_BAND) / (1 - ZERO_BAND)
        start, end = self._ends
        exact = start * (end / start) ** unit if self.log else start + (end - start) * unit
        if self.whole:
            return min(max(round(exact), math.ceil(self.low)), math.floor(self.high))
        finest = -math.floor(math.log10((self.high - self.low) / _FEWEST_STEPS) + 1e-9)
        rounded = float(f"{exact:.2g}")
        if exact and finest > 1 - math.floor(math.log10(abs(exact))):
            rounded = round(exact, finest)
        return min(max(rounded, self.low), self.high)

    def unit(self, value: Any) -> float | None:
        """Map a value back to a number from 0 to 1, or to None if it is outside the range."""
        if self.zero and value == 0:
            return ZERO_BAND / 2
        if value is None or not self.low <= value <= self.high:
            return None
        scale = math.log if self.log else float
        start, end = map(scale, self._ends)
        share = (scale(value) - start) / (end - start)
        return min(ZERO_BAND + share * (1 - ZERO_BAND), 1.0) if self.zero else share

    @property
    def _ends(self) -> tuple[float, float]:
        """The ends before rounding. The first and last whole number get a full share too."""
        if self.whole:
            return math.ceil(self.low) - 0.5, math.floor(self.high) + 0.5
        return self.low, self.high

    def __str__(self) -> str:
        scale, zero = " on a log scale" if self.log else "", ", or 0" if self.zero else ""
        return f"{self.low:g} to {self.high:g}{scale}{zero}"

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

    def __str__(self) -> str:
        return " or ".join(map(shown, self.values))

    def spelled(self) -> ids.Spelled:
        return ids.spell_choice(self.values)

    def extremes(self) -> list[Any]:
        return list(self.values)


def shown(value: Any) -> str:
    """Write one value of a setting as a user would type it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)


Range = Span | Choice
Point = dict[str, float]
"""A place in a search space: a number from 0 to 1 for each dimension."""
