"""What a setting is, and the rules that its values are held to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from olora_ray.errors import InputError, quote
from olora_ray.plugin_source import PluginSource

T = TypeVar("T")

# Input past these is refused. All lie well above what people bring.
MAX_RANK = 4096
MAX_TOKENS = 32_768
MAX_TASKS = 1000
MAX_SEED = 2**32 - 1


@dataclass(frozen=True, eq=False)
class Check:
    """Pydantic's annotations, made when it reads them: the engine runs without that package."""

    make: Callable[[Any], Sequence[Any]]
    __is_annotated_types_grouped_metadata__ = True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make(import_module("pydantic")))


def limits(**given: Any) -> Check:
    """Takes the constraints of `pydantic.Field`."""
    return Check(lambda pydantic: pydantic.Field(**given).metadata)


def after(validate: Callable[[Any], Any]) -> Check:
    return Check(lambda pydantic: [pydantic.AfterValidator(validate)])


def as_tuple(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple | range) else (value,)


_LISTED = Check(lambda pydantic: [pydantic.BeforeValidator(as_tuple)])
Flag = Annotated[bool, limits(strict=True)]
Text = Annotated[str, limits(strict=True)]
AnyNumberOf = Annotated[tuple[T, ...], _LISTED]
OneOrMore = Annotated[tuple[T, ...], _LISTED, limits(min_length=1)]
Weight = Annotated[float, limits(ge=0, strict=True)]
Positive = Annotated[float, limits(gt=0, strict=True)]
Rate = Annotated[float, limits(ge=0, lt=1, strict=True)]
Share = Annotated[float, limits(ge=0, le=1, strict=True)]
Count = Annotated[int, limits(ge=1, le=10**9, strict=True)]
Rank = Annotated[int, limits(ge=1, le=MAX_RANK, strict=True)]
Few = Annotated[int, limits(ge=0, le=1000, strict=True)]
AFew = Annotated[int, limits(ge=1, le=1000, strict=True)]
Length = Annotated[int, limits(ge=1, le=MAX_TOKENS, strict=True)]
Name = Annotated[Text, limits(min_length=1)]
Names = Annotated[OneOrMore[Text], after(lambda names: tuple(sorted(set(names))))]

Group = Literal["stage", "run", "measurement", "hardware"]
"""Whether a setting says how a stage learns, what it learns from, how it is judged, or where."""


@dataclass(frozen=True)
class Setting:
    """A setting that a plug-in brings. Its type is that of its default.

    Args:
        low, high: the least and the greatest value of a number.
        choices: the values that a text may have.
        per_task: it takes a list with one value for each task, and can be searched by task.
    """

    default: bool | int | float | str
    _: KW_ONLY
    low: float | None = None
    high: float | None = None
    choices: Sequence[str] = ()
    per_task: bool = False

    def rule(self, name: str) -> Any:
        """The type that pydantic checks its values against."""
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
    """A registered setting."""

    rule: Any
    """The type of one value, with its bounds."""
    default: Any
    per_task: bool
    group: Group
    declared: Setting | None = None
    """None for those of `declarations.py`. Any other acts only through what brought it."""
    plugin: PluginSource | None = None

    @property
    def kind(self) -> type:
        """bool, int, float or str."""
        return _unwrapped(self.rule)[0]

    @property
    def is_list(self) -> bool:
        """Whether a run holds several values of it."""
        return self.per_task or _unwrapped(self.rule)[1]


def _unwrapped(rule: Any) -> tuple[type, bool]:
    is_list = False
    while inner := [part for part in get_args(rule) if part is not NoneType]:
        is_list |= get_origin(rule) is tuple
        rule = type(inner[0]) if get_origin(rule) is Literal else inner[0]
    return rule, is_list


def stretched(values: object, count: int) -> tuple[Any, ...]:
    """Exactly `count` values: the list is cut, or goes on with its last."""
    listed = tuple(as_tuple(values))
    return (listed + listed[-1:] * count)[:count]
