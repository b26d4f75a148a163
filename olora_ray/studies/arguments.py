"""The keywords of `olora_ray.api`, which are the commands' flags with underscores.

A value is checked here, once, whether it comes from Python or from a command line.
"""

import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, ConfigDict, ValidationError
from pydantic.dataclasses import dataclass

from olora_ray.execution.tracking import TRACKERS
from olora_ray.runs.presets import PRESETS
from olora_ray.settings.rules import MAX_SEED, as_tuple
from olora_ray.utils.errors import InputError, quote, suggest

T = TypeVar("T")
MAX_FRESH_SEEDS = 100
_FLAGS = {"settings": "--set", "plugins": "--plugin", "plan": "plan", "run": "RUN", "file": "FILE"}


def flag_of(keyword: str) -> str:
    return _FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")


def default_results() -> str:
    return os.environ.get("OLORA_RAY_RESULTS") or str(Path.home() / "olora_results")


def listed(value: object) -> list[Any]:
    """A keyword that takes one value or several, without repeats."""
    return [] if value is None else list(dict.fromkeys(as_tuple(value)))


def checked(arguments: Callable[..., T], *values: Any, **keywords: Any) -> T:
    """`arguments(...)`, or an `InputError` that names the flag."""
    try:
        return arguments(*map(_plain, values), **_plain(keywords))
    except ValidationError as error:
        first = error.errors()[0]
    known = list(arguments.__dataclass_fields__)  # type: ignore[attr-defined]
    name = first["loc"][0]
    if first["type"] == "unexpected_keyword_argument":
        raise InputError(f"there is no keyword {name}.\n{suggest(name, known)}")
    if first["type"] == "unexpected_positional_argument":
        raise InputError(f"{quote(first['input'])} needs a keyword, such as tasks= or results=.")
    if isinstance(name, int):
        name = list(inspect.signature(arguments).parameters)[name]
    if first["type"] == "missing":
        raise InputError(f"{flag_of(name)} is required.")
    rule = f"it cannot be {quote(first['input'])}. {first['msg']}."
    raise InputError(f"{flag_of(name)}: {first.get('ctx', {}).get('error', rule)}")


def _plain(value: Any, depth: int = 8) -> Any:
    """Paths become text, and NumPy's values Python's."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) and depth:
        return {key: _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range) and depth:
        return [_plain(item, depth - 1) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _each(convert: Callable[[Any], Any]) -> BeforeValidator:
    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert, value))
        return None if value is None else convert(value)

    return BeforeValidator(apply)


def _whole(low: int, high: int, word: str = "") -> BeforeValidator:
    def convert(value: Any) -> int | str:
        if word and str(value).casefold() == word:
            return word
        if not re.fullmatch(r"[0-9]{1,20}", str(value)) or not low <= int(value) <= high:
            rule = f"a whole number from {low} to {high:,}" + f", or {word}" * bool(word)
            raise ValueError(f"{quote(value)} must be {rule}.")
        return int(value)

    return _each(convert)


def _number(rule: str, holds: Callable[[float], bool]) -> BeforeValidator:
    def convert(given: Any) -> float:
        try:
            value = float(given)
        except (ValueError, TypeError):
            value = math.nan
        if not (math.isfinite(value) and holds(value)):
            raise ValueError(f"{quote(given)} must be a number {rule}.")
        return value

    return _each(convert)


def _one_of(known: Iterable[str]) -> BeforeValidator:
    def convert(word: Any) -> str:
        if str(word).casefold() not in known:
            raise ValueError(f"it cannot be {quote(word)}.\n{suggest(word, known)}")
        return str(word).casefold()

    return _each(convert)


def _folder_name(text: Any) -> Any:
    if not re.fullmatch(r"\w[\w.-]{0,99}", str(text)):
        raise ValueError(
            f"{quote(text)} must be up to 100 letters, digits, dots, hyphens or underscores, and "
            "start with a letter or digit, since it names a folder."
        )
    return text


Place = str | Path
_Size = Annotated[int | None, _whole(1, 100_000)]
_CONFIG = ConfigDict(extra="forbid")


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class Margin:
    """The keyword that `tune` and `analyze` share."""

    margin: Annotated[float | None, _number("above 0, up to 100", lambda m: 0 < m <= 100)] = None


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class StudyArguments:
    """What `train`, `tune` and `ablate` share. docs/commands.md explains each."""

    order: Annotated[int | Sequence[int] | None, _whole(1, 6)] = None
    tasks: str | Sequence[str] | None = None
    benchmark: Annotated[str | None, _one_of(["olora", "superni"])] = None
    preset: Annotated[str | None, _one_of(PRESETS)] = None
    data: Place | None = None
    general: Place | None = None
    model: Place | None = None
    method: str | None = None
    init_adapter: Place | None = None
    seed: Annotated[int | Sequence[int] | None, _whole(0, MAX_SEED)] = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    plugins: Place | Sequence[Place] = ()
    results: Place | None = None
    study: Annotated[str | None, _each(_folder_name)] = None
    workers: _Size = None
    groups: _Size = None
    max_hours: Annotated[float | None, _number("above 0", lambda hours: hours > 0)] = None
    track: Annotated[str | Sequence[str] | None, _one_of(TRACKERS)] = None
    dry_run: bool = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class TrainArguments(StudyArguments):
    """The keywords of `train`."""

    schedule: Place = "paper"


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class TuneArguments(Margin, StudyArguments):
    """The keywords of `tune`."""

    strategy: str | None = None
    trials: _Size = None
    space: Place | Mapping[str, Any] | None = None
    confirm: Annotated[int | Literal["auto"] | None, _whole(0, MAX_FRESH_SEEDS, "auto")] = None
    max_seeds: Annotated[int | None, _whole(3, MAX_FRESH_SEEDS)] = None
    objective: Annotated[str | None, _one_of(["accuracy", "pareto"])] = None
    rank_cost: Annotated[float | None, _number("from 0 up", lambda cost: cost >= 0)] = None
    shared: bool = False
    match: Annotated[str | None, _one_of(["name", "position"])] = None
    keep_share: Annotated[float | None, _number("above 0, up to 1", lambda s: 0 < s <= 1)] = None
    cells: Annotated[str | None, _one_of(["all", "rounds", "least"])] = None


@dataclass(frozen=True, config=_CONFIG)
class AblateArguments(StudyArguments):
    """The keywords of `ablate`."""

    plan: Place | Mapping[str, Any]


@dataclass(frozen=True, config=_CONFIG)
class RunArguments:
    """Which trained model `export`, `predict` and `evaluate` take. docs/export.md explains each."""

    run: str
    _: KW_ONLY
    results: Place | None = None
    study: str | None = None
    order: int | str | None = None
    position: int | None = None
    plugins: Place | Sequence[Place] = ()


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class ExportArguments(RunArguments):
    """The keywords of `export`."""

    to: Place
    merged: bool = False


@dataclass(frozen=True, kw_only=True, config=_CONFIG)
class EvaluateArguments(RunArguments):
    """The keywords of `evaluate`."""

    tasks: str | Sequence[str]
    data: Place | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    workers: _Size = None


@dataclass(frozen=True, config=_CONFIG)
class PredictArguments(RunArguments):
    """The keywords of `predict`."""

    file: Place
    _: KW_ONLY
    task: str | None = None
    column: str | Sequence[str] | None = None
    to: Place | None = None
