"""What a search space amounts to: refuse a range that cannot act, and say what is searched."""

from collections.abc import Iterator
from typing import Any

from olora_ray.domain.labels import Label
from olora_ray.plugins.registry import CONSTRAINTS
from olora_ray.runs.planner import Planner
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import Problem
from olora_ray.search.race import entrant_count, trials_to_race_all
from olora_ray.search.space.ranges import Range, shown
from olora_ray.search.space.space import Space
from olora_ray.settings.declarations import PER_TASK, STAGE
from olora_ray.utils.errors import InputError


def check_ranges_act(problem: Problem, planner: Planner, *, is_users_own: bool) -> None:
    """Refuse a space with a range whose values all give the same stages.

    A shipped space is made for any tasks and settings, so it is refused only if no range acts.
    """
    kinds = list(problem.space.branches.values()) or [problem.space]
    ranges = [(kind, *one) for kind in kinds for one in _ranges(kind)]
    probe = _Probe(problem, planner)
    if not is_users_own and any(probe.acts(*one) for one in ranges):
        return
    # A range that several kinds share need only act in one of them.
    acting = {one[1:] for one in ranges if probe.acts(*one)}
    if idle := [one for one in ranges if one[1:] not in acting]:
        remedies = dict.fromkeys(probe.remedy(*one) for one in idle)
        raise InputError(
            f"{idle[0][0].where}: a range must change what is trained, but {'; '.join(remedies)}.\n"
            "Take the range out, or set what it needs in the space or with --set."
        )


def description(problem: Problem, *, races_kinds: bool) -> list[str]:
    """Write the log's lines on what is searched and fixed, and on the kinds that are raced."""
    kinds = problem.space.branches
    if not kinds:
        return [f"Searched: {_contents(problem.space)}"]
    names = list(kinds)
    count = entrant_count(problem) if races_kinds else len(names)
    lines = [f"Searched under {name}: {_contents(kinds[name])}" for name in names[:count]]
    if races_kinds:
        lines.append(f"The race has {count} of {len(names)} kinds: {', '.join(names[:count])}.")
    if left_out := ", ".join(names[count:]):
        lines[-1] += (
            f" The budget leaves out {left_out}. --trials {trials_to_race_all(problem)} has all."
        )
    return lines


def _contents(space: Space) -> str:
    shapes = {"free": "for each task", "constant": "for all tasks alike"}
    searched = [
        f"{key} {rule.range}, {shapes.get(rule.shape, f'as a {rule.shape}')}"
        for key, rule in space.rules.items()
    ]
    fixed = [
        f"{key} {_value(space.base, key)}" for key in dict.fromkeys(space.fixed + space.pinned)
    ]
    for (key, position), span in space.overrides.items():
        is_fixed = len(set(span.extremes())) == 1
        (fixed if is_fixed else searched).append(f"{key} {span} at task {position}")
    text = f"{'; '.join(searched) or 'nothing'}."
    return f"{text} Fixed: {'; '.join(fixed)}." if fixed else text


def _value(settings: Settings, key: str) -> str:
    value = getattr(settings, key)
    return shown(value[0] if key in PER_TASK and len(set(value)) == 1 else value)


def _ranges(space: Space) -> Iterator[tuple[str, int | None, Range]]:
    """Yield each range with its setting, and its position if it is an override."""
    ranges: list[tuple[str, int | None, Range]] = [
        (k, None, r.range) for k, r in space.rules.items()
    ]
    ranges += [(key, position, span) for (key, position), span in space.overrides.items()]
    return (one for one in ranges if len(set(one[2].extremes())) > 1)


class _Probe:
    """Finds out what acts, by comparing the ids that stages would get."""

    def __init__(self, problem: Problem, planner: Planner) -> None:
        self._problem, self._planner = problem, planner

    def acts(self, space: Space, key: str, position: int | None, span: Range) -> bool:
        """Say whether a range acts at the start of the space, or at an end of another range."""
        if key not in STAGE:  # The others choose the model and the rows.
            return True
        others = [
            (other, at, value)
            for other, at, own in _ranges(space)
            if other != key and other in STAGE
            for value in own.extremes()
        ]
        start = space.settings(space.ladder()[0])
        return self._differs(start, key, position, span) or any(
            self._differs(self._with(start, *other), key, position, span) for other in others
        )

    def remedy(self, space: Space, key: str, position: int | None, span: Range) -> str:
        """Say which other setting would let an idle range act."""
        start = space.settings(space.ladder()[0])
        changes: list[tuple[str, Any]] = [("lambda1", 1.0), ("projection", "nullspace")]
        if key != "lambda1":  # It is idle where there is no old task, and not for its constraint.
            changes += [("constraint", name) for name in CONSTRAINTS]
        for other, value in changes:
            if other == key or other in start.unused:
                continue
            if self._differs(self._with(start, other, None, value), key, position, span):
                needed = {"lambda1": "lambda1 above 0", "projection": "a projection"}
                return f"{key} needs {needed.get(other, f'{other}={value}')}"
        return f"{key} has no effect on {f'task {position}' if position else 'these tasks'}"

    def _differs(self, settings: Settings, key: str, position: int | None, span: Range) -> bool:
        schedules = (self._with(settings, key, position, value) for value in span.extremes())
        runs = (self._problem.runs(own, Label.SAMPLE)[0] for own in schedules)
        return len({self._planner.draft(run).stages[-1].id for run in runs}) > 1

    def _with(self, settings: Settings, key: str, position: int | None, value: Any) -> Settings:
        where = self._problem.space.where
        if position:
            return settings.changed_at(position, {key: value}, where)
        given = [value] if key in PER_TASK else value
        return settings.updated({key: given}, where).fitted(self._problem.order, where)
