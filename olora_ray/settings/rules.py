"""What a setting is, and the rules that its values must follow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from olora_ray.utils.errors import InputError, quote

T = TypeVar("T")

# Input past these limits is refused. All lie well above what people bring.
MAX_RANK = 4096
MAX_TOKENS = 32_768
MAX_TASKS = 1000
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Check:
    """A pydantic annotation that is built on first use, so that workers need no pydantic."""

    make: Callable[[Any], Sequence[Any]]

    __is_annotated_types_grouped_metadata__ = True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make(import_module("pydantic")))


def limits(**given: Any) -> Check:
    """Make a check from the constraints that `pydantic.Field` takes."""
    return Check(lambda pydantic: pydantic.Field(**given).metadata)


def after(validate: Callable[[Any], Any]) -> Check:
    """Make a check that calls `validate` once the value has the right type."""
    return Check(lambda pydantic: [pydantic.AfterValidator(validate)])


def as_tuple(value: Any) -> Any:
    """Turn a list into a tuple, and a single value into a tuple of one."""
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


_LISTED = Check(lambda pydantic: [pydantic.BeforeValidator(as_tuple)])
Flag = Annotated[bool, limits(strict=True)]
Text = Annotated[str, limits(strict=True)]
AnyNumberOf = Annotated[tuple[T, ...], _LISTED]
OneOrMore = Annotated[tuple[T, ...], _LISTED, limits(min_length=1)]
NonNegative = Annotated[float, limits(ge=0, strict=True)]
Positive = Annotated[float, limits(gt=0, strict=True)]
DropoutRate = Annotated[float, limits(ge=0, lt=1, strict=True)]
Share = Annotated[float, limits(ge=0, le=1, strict=True)]
PositiveShare = Annotated[float, limits(gt=0, le=1, strict=True)]
Count = Annotated[int, limits(ge=1, le=10**9, strict=True)]
CountOrZero = Annotated[int, limits(ge=0, le=10**9, strict=True)]
Rank = Annotated[int, limits(ge=1, le=MAX_RANK, strict=True)]
ZeroTo1000 = Annotated[int, limits(ge=0, le=1000, strict=True)]
OneTo1000 = Annotated[int, limits(ge=1, le=1000, strict=True)]
TokenCount = Annotated[int, limits(ge=1, le=MAX_TOKENS, strict=True)]
Name = Annotated[Text, limits(min_length=1)]
Names = Annotated[OneOrMore[Text], after(lambda names: tuple(sorted(set(names))))]

Scope = Literal["stage", "run", "measurement", "hardware"]
"""What a setting decides: how a stage learns, what a run starts from, how it is scored, or how
its work is laid on the hardware."""


@dataclass(frozen=True)
class Setting:
    """A setting that a constraint, method, strategy or metric brings with it.

    Its type is that of its default.

    Args:
        low, high: the least and the greatest value of a number.
        choices: the values that a text may have.
        per_task: it takes a list with one value for each task, and can be searched by task.
        help: what it means, for the reference of settings.
    """

    default: bool | int | float | str
    _: KW_ONLY
    low: float | None = None
    high: float | None = None
    choices: Sequence[str] = ()
    per_task: bool = False
    help: str = ""

    def rule(self, name: str) -> Any:
        """Return the type that pydantic checks the setting's values against."""
        from pydantic import TypeAdapter, ValidationError

        kind = type(self.default)
        if kind not in (bool, int, float, str):
            raise InputError(f"setting {name} needs a default that is a number, a flag or a text")
        low = -(2**63) if self.low is None and kind is int else self.low  # Parquet's range.
        high = 2**63 - 1 if self.high is None and kind is int else self.high
        rule: Any = {bool: Flag, str: Text}.get(kind)
        rule = rule or Annotated[kind, limits(ge=low, le=high, strict=True)]
        rule = Literal[tuple(self.choices)] if self.choices else rule
        try:
            TypeAdapter(rule).validate_python(self.default)
        except ValidationError:
            raise InputError(
                f"setting {name} has the default {quote(self.default)}, which breaks its own rule"
            ) from None
        return rule


@dataclass(frozen=True, eq=False)
class SettingSpec:
    """All that the program knows of one setting."""

    rule: Any
    """The type of one value, with its bounds."""
    default: Any
    per_task: bool
    scope: Scope
    help: str = ""
    decides_rows: bool = False
    """Whether it decides which rows a run reads, or how they become tokens."""
    declared: Setting | None = None
    """How a component declared it. None for the settings of `declarations.py`."""
    plugin_path: str | None = None
    """The file of the plug-in that brought it, if one did."""

    @property
    def kind(self) -> type:
        """The type of one value: bool, int, float or str."""
        return _unwrapped(self.rule)[0]

    @property
    def is_list(self) -> bool:
        """Whether a run holds several values of it."""
        return self.per_task or _unwrapped(self.rule)[1]


def _unwrapped(rule: Any) -> tuple[type, bool]:
    """Return the plain type inside a rule, and whether the rule is for a list of that type."""
    is_list = False
    while inner := [part for part in get_args(rule) if part is not NoneType]:
        is_list |= get_origin(rule) is tuple
        rule = type(inner[0]) if get_origin(rule) is Literal else inner[0]
    return rule, is_list


def stretched(values: object, count: int) -> tuple[Any, ...]:
    """Return exactly `count` values, by cutting the list or repeating its last value."""
    listed = tuple(as_tuple(values))
    return (listed + listed[-1:] * count)[:count]
