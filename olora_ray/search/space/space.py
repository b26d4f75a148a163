"""Search spaces: which settings vary, over what range, and in what shape along the order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from olora_ray.domain.ids import SpelledRanges
from olora_ray.methods.forms import OLORA
from olora_ray.runs.settings import Settings
from olora_ray.search.space.ranges import ZERO_BAND, Choice, Point, Range, Span
from olora_ray.settings.declarations import PER_TASK

Shape = Literal["free", "constant", "ramp", "step"]

# How far up its range each of the first constants lies. For the default λ1: 5, 0.5, 50 and 0.05.
_HIGH_FIRST = (0.75, 0.5, 1.0, 0.25)
MIDDLE_FIRST = (0.5, 0.75, 0.25, 1.0)
"""For a range that is laid around its best guess."""
WEIGHTS = ("lambda1", "energy")
"""The settings that say how strong a constraint is."""


@dataclass(frozen=True)
class Rule:
    """How one setting is searched."""

    range: Range
    shape: Shape


@dataclass(frozen=True)
class Space:
    """A search space, laid on one order.

    Dimensions are named `lambda1@3` for one task, `lambda1` for all, and `lambda1.start`,
    `.end` and `.at` for the parts of a shape.
    """

    where: str
    base: Settings
    """What is not searched, with the file's fixed values applied."""
    fixed: tuple[str, ...]
    rules: dict[str, Rule]
    overrides: dict[tuple[str, int], Range]
    pinned: tuple[str, ...] = ()
    """The settings of the command line."""
    rungs: tuple[float, ...] = field(default=_HIGH_FIRST, kw_only=True)

    @property
    def branches(self) -> dict[str, "Space"]:
        """A space for each kind, if there are several."""
        return {}

    def kind_of(self, settings: Settings) -> "Space":
        """The branch that a schedule came from."""
        return self

    def identity(self) -> tuple[object, ...]:
        """Return what the automatic name of a study hashes of this space."""
        return self.base.named(), self.spelled_ranges()

    def spelled_ranges(self) -> SpelledRanges:
        return {name: span.spelled() for name, span in self.dimensions().items()}

    def around(self, key: str, guess: float | None) -> "Space":
        """With `key` from a tenth of `guess` to ten times it, if it is searched."""
        if key not in self.rules or not guess:
            return self
        rule = replace(self.rules[key], range=Span(guess / 10, guess * 10, log=True))
        rungs = MIDDLE_FIRST if key == self.weight else self.rungs
        return replace(self, rules=self.rules | {key: rule}, rungs=rungs)

    @property
    def weight(self) -> str | None:
        """The strength of the constraint, or else the first setting that is searched."""
        searched = [_setting(name) for name in self.dimensions(tied=True)]
        return next((key for key in (*WEIGHTS, *searched) if key in searched), None)

    def ladder(self) -> list[Point]:
        """Constant schedules that span the range of `weight`."""
        if (key := self.weight) is None:
            return [{}]
        span = next(s for name, s in self.dimensions(tied=True).items() if _setting(name) == key)
        start = ZERO_BAND if isinstance(span, Span) and span.zero else 0.0
        return [self.constant(key, start + share * (1 - start)) for share in self.rungs]

    def allows(self, settings: Settings) -> bool:
        """Whether a schedule keeps to the constraint and the λ values that are fixed."""
        return all(
            getattr(settings, key) == getattr(self.base, key)
            if key not in self.rules
            else key not in OLORA or self.in_range(key, settings)
            for key in ("lambda1", "lambda2", *OLORA)
        )

    def in_range(self, key: str, settings: Settings) -> bool:
        values = getattr(settings, key) if key in PER_TASK else [getattr(settings, key)]
        return all(self.rules[key].range.unit(value) is not None for value in values)

    @property
    def names(self) -> list[str]:
        """The settings that the space has a say in."""
        return list(dict.fromkeys([*self.rules, *(key for key, _ in self.overrides), *self.fixed]))

    @property
    def positions(self) -> range:
        return range(1, len(self.base.rank) + 1)

    def dimensions(self, *, tied: bool = False) -> dict[str, Range]:
        """With `tied`, a setting that is free for each task gets one value for all instead."""
        found: dict[str, Range] = {}
        for key, rule in self.rules.items():
            if rule.shape in ("ramp", "step"):
                found |= {f"{key}.start": rule.range, f"{key}.end": rule.range}
                if rule.shape == "step":
                    found[f"{key}.at"] = Choice(tuple(self.positions[1:]) or (1,))
            elif rule.shape == "constant" or tied:
                found[key] = rule.range
            else:
                found |= {f"{key}@{position}": rule.range for position in self.positions}
        found |= {f"{key}@{position}": span for (key, position), span in self.overrides.items()}
        return {name: span for name, span in found.items() if _varies(span)}

    def free_at(self, position: int) -> dict[str, Range]:
        """The settings that may be chosen for this task alone."""
        found = {key: rule.range for key, rule in self.rules.items() if rule.shape == "free"}
        found |= {key: span for (key, at), span in self.overrides.items() if at == position}
        return {key: span for key, span in found.items() if _varies(span)}

    def settings(self, point: Point) -> Settings:
        """The schedule at a point. A dimension that it leaves out stays near the base."""
        changes: dict[str, Any] = {}
        for key, rule in self.rules.items():
            if key not in PER_TASK:
                changes[key] = self._value(key, rule.range, point.get(key), 1)
                continue
            units = [(self._unit(key, rule, point, p), p) for p in self.positions]
            changes[key] = [self._value(key, rule.range, unit, p) for unit, p in units]
        for (key, position), span in self.overrides.items():
            values = changes.setdefault(key, list(getattr(self.base, key)))
            unit = point.get(f"{key}@{position}")
            values[position - 1] = self._value(key, span, unit, position)
        return self.base.updated(changes, self.where).with_own_weights([*self.pinned, *self.names])

    def constant(self, key: str, unit: float) -> Point:
        """The tied point with one value of `key` throughout, and λ2 = 0 where that is allowed."""
        point = {}
        for name, span in self.dimensions(tied=True).items():
            setting = _setting(name)
            if setting == key:
                point[name] = unit
            elif name.endswith(".at"):
                point[name] = 0.5
            else:
                start = span.unit(0 if setting == "lambda2" else self._base_value(setting, 1))
                point[name] = 0.5 if start is None else start
        return point

    def extremes(self) -> Iterator[Settings]:
        """A schedule for each far value of the settings that decide model, rows and code."""
        yield self.settings({})
        for key, rule in self.rules.items():
            if key not in PER_TASK:
                for value in rule.range.extremes():
                    yield self.settings({}).updated({key: value}, self.where)
        ranges = [(key, rule.range) for key, rule in self.rules.items()]
        for key, span in (*ranges, *((key, span) for (key, _), span in self.overrides.items())):
            for name in span.extremes() if key == "constraint" else ():
                yield self.settings({}).updated({key: [name] * len(self.positions)}, self.where)

    def locate(self, settings: Settings) -> Point | None:
        """The point of a schedule, if the space holds it and has no shapes."""
        point = {}
        for name, span in self.dimensions().items():
            key, _, position = name.partition("@")
            if "." in key:
                return None
            value = getattr(settings, key)
            unit = span.unit(value[int(position or 1) - 1] if key in PER_TASK else value)
            if unit is None:
                return None
            point[name] = unit
        return point if self.settings(point) == settings else None

    def _unit(self, key: str, rule: Rule, point: Point, position: int) -> float | None:
        if f"{key}.start" not in point:
            return point.get(f"{key}@{position}", point.get(key))
        start, end = point[f"{key}.start"], point[f"{key}.end"]
        if rule.shape == "ramp":
            return start + (end - start) * (position - 1) / max(len(self.positions) - 1, 1)
        switch = Choice(tuple(self.positions[1:]) or (1,)).value(point.get(f"{key}.at", 0))
        return start if position < switch else end

    def _value(self, key: str, span: Range, unit: float | None, position: int) -> Any:
        if unit is not None:
            return span.value(unit)
        value = self._base_value(key, position)
        return span.value(0.5) if span.unit(value) is None else value

    def _base_value(self, key: str, position: int) -> Any:
        return self.base.at(position)[key] if key in PER_TASK else getattr(self.base, key)


def _varies(span: Range) -> bool:
    return not isinstance(span, Choice) or len(span.values) > 1


def _setting(dimension: str) -> str:
    return dimension.partition("@")[0].partition(".")[0]
