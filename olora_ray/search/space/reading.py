"""Read a search space from its YAML file."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictFloat, model_validator

from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.data.orders import Order
from olora_ray.methods.forms import OLORA
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SPACES, named_file
from olora_ray.search.space.kinds import BranchedSpace
from olora_ray.search.space.ranges import SEPARATOR, Choice, Range, Span, shown
from olora_ray.search.space.space import MIDDLE_FIRST, Rule, Shape, Space
from olora_ray.settings.declarations import EXECUTION, MEASUREMENT, PER_TASK, SETTINGS
from olora_ray.store.migrations import ADDED_TO_SPACES, WEIGHTED_LATER
from olora_ray.utils.errors import InputError, choose, quote
from olora_ray.utils.yaml_files import Strict, check_keys, read_mapping, validate

MAX_KINDS = 100


class _Entry(Strict):
    log: tuple[StrictFloat, StrictFloat] | None = None
    linear: tuple[StrictFloat, StrictFloat] | None = None
    choice: Annotated[list[Any], Field(min_length=1, max_length=1000)] | None = None
    zero: StrictBool = False
    shape: Shape = "free"

    @model_validator(mode="after")
    def _is_one_range(self) -> Self:
        if sum(kind is not None for kind in (self.log, self.linear, self.choice)) != 1:
            raise ValueError("give exactly one of log, linear and choice")
        if (ends := self.log or self.linear) and not ends[0] < ends[1]:
            raise ValueError(f"{list(ends)} must run from low to high")
        if self.log and self.log[0] <= 0:
            raise ValueError(f"log {list(self.log)} must start above 0; `zero: true` allows 0")
        if self.choice and self.zero:
            raise ValueError("`zero` belongs to log or linear; list 0 among the choices")
        return self


def read_space(
    space: str | Mapping[str, Any], order: Order, base: Settings, pinned: Collection[str] = ()
) -> Space:
    """Read a search space, and lay it on an order.

    Args:
        space: the path of a file, the name of a shipped space, or a file's content.
        base: the settings that apply where the space says nothing.
        pinned: the names of the settings that the command line gives. They win over the space.
    """
    if isinstance(space, Mapping):
        return _with_kinds(dict(space), order, base, pinned, "--space")
    path = named_file(space, SPACES, "search space", "--space")
    laid = _with_kinds(read_mapping(path), order, base, pinned, str(path))
    return laid.without_naming(ADDED_TO_SPACES.get(space, ()))


def _with_kinds(
    content: dict[str, Any], order: Order, base: Settings, pinned: Collection[str], where: str
) -> Space:
    check_keys(content, [*SETTINGS, "overrides", "kinds"], where, "setting")
    listed = _kinds(content.pop("kinds"), where) if "kinds" in content else {}
    space = _space(content, order, base, pinned, where)
    kinds = {
        kind: replace(
            _space(content | own, order, base, pinned, f"{where}: kinds: {kind}"),
            rungs=MIDDLE_FIRST,
        )
        for kind, own in listed.items()
        if not _contradicts(own, base, pinned, f"{where}: kinds: {kind}")
    }
    if listed and not kinds:
        raise InputError(
            f"{where}: every kind has another constraint or projection than --set gives.\n"
            f"Its kinds are: {', '.join(listed)}."
        )
    if len(kinds) > 1:
        return BranchedSpace(**vars(space), kinds=kinds)
    space = next(iter(kinds.values()), space)
    if not space.dimensions():
        raise InputError(f"{where} leaves nothing to search.\nFor one schedule, use `train`.")
    return space


def _kinds(content: Any, where: str) -> dict[str, dict[str, Any]]:
    where = f"{where}: kinds"
    if not isinstance(content, dict) or not all(isinstance(v, dict) for v in content.values()):
        raise InputError(f"{where} must map names to settings, not {quote(content)}.")
    if not 1 <= len(content) <= MAX_KINDS:
        raise InputError(f"{where} has {len(content):,} entries; give 1 to {MAX_KINDS}.")
    for name, own in content.items():
        if not isinstance(name, str) or SEPARATOR in name:
            raise InputError(f"{where}: a name is text without {SEPARATOR}, not {quote(name)}.")
        check_keys(own, [*SETTINGS, "overrides"], f"{where}: {name}", "setting")
    return content


def _contradicts(kind: dict[str, Any], base: Settings, pinned: Collection[str], where: str) -> bool:
    """Say whether a kind names another constraint or projection than the command line does."""
    own = {k: v for k, v in kind.items() if k in OLORA and k in pinned and not isinstance(v, dict)}
    stated = base.updated(own, where)
    return any(set(getattr(stated, key)) != set(getattr(base, key)) for key in own)


def _space(
    content: dict[str, Any], order: Order, base: Settings, pinned: Collection[str], where: str
) -> Space:
    content = dict(content)
    by_task = list(_overrides(content.pop("overrides", None) or {}, order, where))
    for key in ("method", "trainable"):
        if key in content:
            raise InputError(
                f"{where}: {key} decides what the other settings mean, so a search has just one."
                f"\nGive it as --set {key}=VALUE, or compare several with `ablate`."
            )
    base.check_used([*content, *(key for key, _, _ in by_task)], where)
    entries = {key: entry for key, entry in content.items() if key not in pinned}
    fixed = {key: entry for key, entry in entries.items() if not isinstance(entry, dict)}
    for key, entry in fixed.items():
        _refuse_bare_list(key, entry, where)
    rules = {key: _rule(key, e, where) for key, e in entries.items() if key not in fixed}
    overrides = {}
    for key, position, entry in by_task:
        _refuse_bare_list(key, entry, f"{where}: overrides")
        given = entry if isinstance(entry, dict) else {"choice": [entry]}
        if "shape" in given:
            raise InputError(f"{where}: an override is for one task, so {key} has no shape.")
        if key not in pinned:
            overrides[key, position] = _rule(key, given, where).range
    for key in base.constant:
        if key in rules and rules[key].shape == "free":
            rules[key] = Rule(rules[key].range, "constant")
        is_overridden = any(name == key for name, _ in overrides)
        if is_overridden or (key in rules and rules[key].shape != "constant"):
            raise InputError(
                f"{where}: {key} must be the same for all tasks under {base.method}, so it "
                "can have no shape and no override."
            )
    if unfit := [key for key in entries if key in MEASUREMENT or key in EXECUTION]:
        raise InputError(
            f"{where}: {unfit[0]} says how runs are measured or laid on the hardware, which "
            f"must be the same for all of them.\nGive it as --set {unfit[0]}=VALUE."
        )
    base = base.updated(fixed, where).fitted(order, where)
    searched = rules if base.constraint[-1] in WEIGHTED_LATER else {}
    base = base.with_own_weights([*pinned, *fixed, *searched])
    return Space(
        where, base, fixed=tuple(fixed), rules=rules, overrides=overrides, pinned=tuple(pinned)
    )


def _refuse_bare_list(key: str, entry: Any, where: str) -> None:
    """Refuse a list that could mean choices, or one fixed value for each task."""
    if key in PER_TASK and isinstance(entry, list) and len(entry) > 1:
        listed = shown(tuple(entry))
        raise InputError(
            f"{where}: {key} is the list {quote(entry)}, but a space takes one value or a range.\n"
            f"To search these values, write `{key}: {{choice: {listed}}}`. To fix the value of a "
            f"task, write `overrides: {{TASK: {{{key}: {shown(entry[0])}}}}}`."
        )


def _rule(key: str, content: dict[Any, Any], where: str) -> Rule:
    entry = validate(_Entry, content, f"{where}: {key}")
    if key not in PER_TASK and entry.shape in ("ramp", "step"):
        raise InputError(f"{where}: {key} has one value for a whole run, so no {entry.shape}.")

    def checked(value: Any) -> Any:
        given = [value] if key in PER_TASK else value
        valid = getattr(Settings().updated({key: given}, where), key)
        return valid[0] if key in PER_TASK else valid

    span: Range
    if ends := entry.log or entry.linear:
        span = Span(*ends, log=bool(entry.log), zero=entry.zero, whole=SETTINGS[key].kind is int)
        if span.whole and math.ceil(span.low) > math.floor(span.high):
            raise InputError(f"{where}: {key} is a whole number, and {span} holds none.")
        for value in span.extremes():
            checked(value)
    else:
        span = Choice(tuple(dict.fromkeys(map(checked, entry.choice or []))))
        span = Choice(tuple(sorted(span.values))) if span.ordered else span
    return Rule(span, entry.shape if key in PER_TASK else "constant")


def _overrides(content: Any, order: Order, where: str) -> Iterator[tuple[str, int, Any]]:
    """Yield each (setting, position, entry). A benchmark task that the order lacks is skipped."""
    where = f"{where}: overrides"
    if not isinstance(content, Mapping) or not all(isinstance(v, dict) for v in content.values()):
        raise InputError(f"{where} must map tasks or positions to settings, not {quote(content)}.")
    for target, entries in content.items():
        check_keys(entries, PER_TASK, where, "per-task setting")
        if isinstance(target, int):
            if not 1 <= target <= len(order):
                raise InputError(f"{where}: {order} has positions 1 to {len(order)}, not {target}.")
            position = target
        else:
            task = choose(str(target), [*BENCHMARK, *order.tasks], "task", where)
            if task not in order.tasks:
                continue
            position = order.tasks.index(task) + 1
        yield from ((key, position, entry) for key, entry in entries.items())
