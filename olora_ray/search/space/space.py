"""Search spaces: which settings vary, over what range, and in what shape along the order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

from olora_ray.domain.ids import SpelledRanges
from olora_ray.runs.settings import Settings
from olora_ray.search.space.ranges import SEPARATOR, ZERO_BAND, Choice, Point, Range, Span
from olora_ray.settings.declarations import EXECUTION, MEASUREMENT, PER_TASK, SETTINGS

Shape = Literal["free", "constant", "ramp", "step"]

# The rungs of a ladder: where in its range each of the first constants of a search lies.
# In the default range of λ1, these are 5, 0.5, 50 and 0.05.
_HIGH_FIRST = (0.75, 0.5, 1.0, 0.25)
MIDDLE_FIRST = (0.5, 0.75, 0.25, 1.0)
"""The rungs for a range whose middle is the best guess."""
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
    """The file or flag that the space came from, for messages."""
    base: Settings
    """The settings that apply where nothing is searched, with the file's fixed values."""
    fixed: tuple[str, ...]
    """The names of the settings to which the file gives a single value."""
    rules: dict[str, Rule]
    overrides: dict[tuple[str, int], Range]
    """The ranges that apply to one task alone, by (setting, position)."""
    pinned: tuple[str, ...] = ()
    """The names of the settings that the command line gives."""
    rungs: tuple[float, ...] = field(default=_HIGH_FIRST, kw_only=True)
    unnamed: tuple[str, ...] = field(default=(), kw_only=True)
    """The searched settings that are no part of a study's name."""

    @property
    def branches(self) -> dict[str, "Space"]:
        """The space of each kind. Empty unless there are several kinds."""
        return {}

    def kind_of(self, settings: Settings) -> "Space":
        """Return the branch that a schedule belongs to, or this space if it has no branches."""
        return self

    def identity(self) -> tuple[object, ...]:
        """Return what the automatic name of a study hashes of this space."""
        return self.base.named(), self.spelled_ranges()

    def spelled_ranges(self) -> SpelledRanges:
        """Return the text that stands for each dimension's range in ids."""
        return {
            name: span.spelled()
            for name, span in self.dimensions().items()
            if _setting(name.rpartition(SEPARATOR)[2]) not in self.unnamed
        }

    def without_naming(self, keys: tuple[str, ...]) -> "Space":
        """Return a copy whose ranges for these settings are no part of a study's name."""
        return replace(self, unnamed=keys)

    def around(self, key: str, guess: float | None) -> "Space":
        """Return a copy that searches `key`, if at all, from `guess` / 10 to `guess` × 10."""
        if key not in self.rules or not guess:
            return self
        rule = replace(self.rules[key], range=Span(guess / 10, guess * 10, log=True))
        rungs = MIDDLE_FIRST if key == self.weight else self.rungs
        return replace(self, rules=self.rules | {key: rule}, rungs=rungs)

    @property
    def weight(self) -> str | None:
        """The searched setting that gives the constraint's strength, or else the first one."""
        searched = [_setting(name) for name in self.dimensions(tied=True)]
        return next((key for key in (*WEIGHTS, *searched) if key in searched), None)

    def ladder(self) -> list[Point]:
        """Return the constants to try first, which span the range of `weight`."""
        if (key := self.weight) is None:
            return [{}]
        span = next(s for name, s in self.dimensions(tied=True).items() if _setting(name) == key)
        start = ZERO_BAND if isinstance(span, Span) and span.zero else 0.0
        return [self.constant(key, start + share * (1 - start)) for share in self.rungs]

    def contains(self, settings: Settings) -> bool:
        """Say whether a schedule lies in the space: within its ranges and shapes, and as fixed."""
        searched = {key: getattr(settings, key) for key in self.searched}
        expected = self.base.model_copy(update=searched)
        expected = expected.with_own_weights([*self.pinned, *self.names])
        for key in SETTINGS.keys() - {*MEASUREMENT, *EXECUTION, *self.base.unused}:
            for position in self.positions if key in PER_TASK else [1]:
                value, span = value_at(settings, key, position), self.range_at(key, position)
                usual = self.base if key in searched else expected
                if span.unit(value) is None if span else value != value_at(usual, key, position):
                    return False
        return all(_has_shape(self._ruled(key, settings), r.shape) for key, r in self.rules.items())

    def is_constant(self, settings: Settings) -> bool:
        """Say whether each searched setting has one value for all tasks without an override."""
        return all(_has_shape(self._ruled(key, settings), "constant") for key in self.rules)

    def range_at(self, key: str, position: int) -> Range | None:
        """Return the range of a setting at one task, or None if the space gives it none."""
        rule = self.rules.get(key)
        return self.overrides.get((key, position), rule.range if rule else None)

    @property
    def searched(self) -> list[str]:
        """The settings that have a range, for all tasks or for one."""
        return list(dict.fromkeys([*self.rules, *(key for key, _ in self.overrides)]))

    @property
    def names(self) -> list[str]:
        """The settings that the space searches or fixes."""
        return list(dict.fromkeys([*self.searched, *self.fixed]))

    @property
    def positions(self) -> range:
        return range(1, len(self.base.rank) + 1)

    def dimensions(self, *, tied: bool = False) -> dict[str, Range]:
        """Return the range of each dimension.

        With `tied`, all tasks share a free setting's value.
        """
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
        """Return the ranges of the settings that may be chosen for this one task."""
        found = {key: rule.range for key, rule in self.rules.items() if rule.shape == "free"}
        found |= {key: span for (key, at), span in self.overrides.items() if at == position}
        return {key: span for key, span in found.items() if _varies(span)}

    @property
    def is_free(self) -> bool:
        """Whether any setting may be chosen for a single task."""
        return any(self.free_at(position) for position in self.positions)

    def whole_run_dimensions(self) -> dict[str, Range]:
        """Return the dimensions that span several tasks, which only a whole run can try."""
        shaped = [key for key, rule in self.rules.items() if rule.shape != "free"]
        return {
            n: span
            for n, span in self.dimensions().items()
            if "@" not in n and _setting(n) in shaped
        }

    def settings(self, point: Point) -> Settings:
        """Return the schedule at a point.

        A dimension that the point leaves out gets the base's value, or the middle of its range if
        that value is outside it.
        """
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
        """Return the point with `key` at `unit` for all tasks, and λ2 = 0 if that is in range."""
        point = {}
        for name, span in self.dimensions(tied=True).items():
            setting = _setting(name)
            if setting == key:
                point[name] = unit
            elif name.endswith(".at"):
                point[name] = 0.5
            else:
                start = span.unit(0 if setting == "lambda2" else value_at(self.base, setting, 1))
                point[name] = 0.5 if start is None else start
        return point

    def extremes(self) -> Iterator[Settings]:
        """Yield a schedule for each extreme of the settings that choose model, rows and code."""
        yield self.settings({})
        for key, rule in self.rules.items():
            if key not in PER_TASK:
                for value in rule.range.extremes():
                    yield self.settings({}).updated({key: value}, self.where)
        ranges = [(key, rule.range) for key, rule in self.rules.items()]
        for key, span in (*ranges, *((key, span) for (key, _), span in self.overrides.items())):
            if key != "constraint":
                continue
            for name in span.extremes():
                yield self.settings({}).updated({key: [name] * len(self.positions)}, self.where)

    def locate(self, settings: Settings) -> Point | None:
        """Return the point of a schedule, or None if it is outside the space or that has shapes."""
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
        """Return a task's number from 0 to 1 for one setting, following its ramp or step."""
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
        value = value_at(self.base, key, position)
        return span.value(0.5) if span.unit(value) is None else value

    def _ruled(self, key: str, settings: Settings) -> list[Any]:
        """List a setting's values at the tasks that follow its rule, and have no override."""
        places = [p for p in self.positions if (key, p) not in self.overrides]
        return [value_at(settings, key, position) for position in places]


def value_at(settings: Settings, key: str, position: int) -> Any:
    """Return the value that a setting has at one task, whether or not it is per task."""
    value = getattr(settings, key)
    return value[position - 1] if key in PER_TASK else value


def _has_shape(values: list[Any], shape: Shape) -> bool:
    switches = [(a, b) for a, b in pairwise(values) if a != b]
    if shape == "ramp" and all(isinstance(value, int | float) for value in values):
        return len({a < b for a, b in switches}) <= 1
    return len(switches) <= {"constant": 0, "step": 1}.get(shape, len(values))


def _varies(span: Range) -> bool:
    return not isinstance(span, Choice) or len(span.values) > 1


def _setting(dimension: str) -> str:
    return dimension.partition("@")[0].partition(".")[0]
