"""How a keyword is declared, checked, and written as a flag. `arguments.py` has the keywords."""

import inspect
import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, Literal, TypeVar

from pydantic import BeforeValidator, ValidationError

from olora_ray.settings.rules import as_tuple
from olora_ray.utils.errors import InputError, quote, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Flag:
    """How a keyword appears on the command line."""

    help: str
    value: str | None = None
    """The placeholder for the flag's value in the help. None makes the flag a switch."""
    name: str = ""
    """The flag's name, by default `--the-keyword`. One that starts with no hyphen is positional."""
    takes: Literal["one", "two", "several", "repeated", "commas", "pairs"] = "one"
    """How values are given: `--a x`, `--a x y`, `--a x y …`, `--a x --a y`, `--a x,y`, or
    `--a key=value`, which is repeated too."""
    is_keyword: bool = True
    """False for a flag that only says how the command prints, and so is no keyword of `api`."""

    @property
    def is_positional(self) -> bool:
        return not self.name.startswith("-")


def flags_of(arguments: Any) -> dict[str, Flag]:
    """Return the flag of each keyword of a class of arguments."""
    flags = {}
    for keyword in fields(arguments):
        (flag,) = (m for m in getattr(keyword.type, "__metadata__", ()) if isinstance(m, Flag))
        flags[keyword.name] = replace(flag, name=flag.name or f"--{keyword.name.replace('_', '-')}")
    return flags


def is_required(arguments: Any, keyword: str) -> bool:
    declared = arguments.__dataclass_fields__[keyword]
    return declared.default is MISSING and declared.default_factory is MISSING


def listed(value: object) -> list[Any]:
    """Turn the value of a keyword that takes one or several into a list without repeats."""
    return [] if value is None else list(dict.fromkeys(as_tuple(value)))


def checked(arguments: Callable[..., T], *values: Any, **keywords: Any) -> T:
    """Call `arguments(...)`, and turn a broken rule into an `InputError` that names the flag."""
    try:
        return arguments(*map(_plain, values), **_plain(keywords))
    except ValidationError as error:
        first = error.errors()[0]
    flags, name = flags_of(arguments), first["loc"][0]
    if first["type"] == "unexpected_keyword_argument":
        raise InputError(f"there is no keyword {name}.\n{suggest(name, flags)}")
    if first["type"] == "unexpected_positional_argument":
        raise InputError(f"{quote(first['input'])} needs a keyword, such as tasks= or results=.")
    if isinstance(name, int):
        name = list(inspect.signature(arguments).parameters)[name]
    if first["type"] == "missing":
        raise InputError(f"{flags[name].name} is required.")
    rule = f"it cannot be {quote(first['input'])}. {first['msg']}."
    raise InputError(f"{flags[name].name}: {first.get('ctx', {}).get('error', rule)}")


def command_line(command: str, arguments: Any) -> str:
    """Write the command that has these arguments. A space or plan given as a mapping is JSON."""
    positional, others = ["olora-ray", command], list[str]()
    for keyword, flag in flags_of(type(arguments)).items():
        value = getattr(arguments, keyword)
        if value in (arguments.__dataclass_fields__[keyword].default, [], {}):
            continue
        (positional if flag.is_positional else others).extend(_words(flag, value))
    return shlex.join([*positional, *others])


def _words(flag: Flag, value: Any) -> list[str]:
    if flag.value is None:
        return [flag.name]
    if flag.takes == "pairs":
        return [word for key, item in value.items() for word in (flag.name, f"{key}={_text(item)}")]
    texts = [_text(value)] if isinstance(value, Mapping) else list(map(_text, listed(value)))
    if flag.takes == "repeated":
        return [word for text in texts for word in (flag.name, text)]
    texts = [",".join(texts)] if flag.takes == "commas" else texts
    return texts if flag.is_positional else [flag.name, *texts]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), default=str)


def _plain(value: Any, depth: int = 8) -> Any:
    """Turn paths into text and NumPy's values into Python's, also inside lists and mappings."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) and depth:
        return {key: _plain(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple | range) and depth:
        return [_plain(item, depth - 1) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


# The rules. Each takes the text of a command line as well as a Python value.


def whole_number(low: int, high: int, word: str = "") -> BeforeValidator:
    """Require a whole number in a range, or else `word`."""

    def convert(value: Any) -> int | str:
        if word and str(value).casefold() == word:
            return word
        if not re.fullmatch(r"[0-9]{1,20}", str(value)) or not low <= int(value) <= high:
            otherwise = f", or {word}" if word else ""
            raise ValueError(
                f"{quote(value)} must be a whole number from {low} to {high:,}{otherwise}."
            )
        return int(value)

    return _for_each_value(convert)


def number(rule: str, holds: Callable[[float], bool]) -> BeforeValidator:
    """Require a finite number for which `holds` is true. `rule` says that in words."""

    def convert(given: Any) -> float:
        try:
            value = float(given)
        except (ValueError, TypeError):
            value = math.nan
        if not (math.isfinite(value) and holds(value)):
            raise ValueError(f"{quote(given)} must be a number {rule}.")
        return value

    return _for_each_value(convert)


def one_of(known: Iterable[str]) -> BeforeValidator:
    """Require one of some words, in any letter case."""

    def convert(word: Any) -> str:
        if str(word).casefold() not in known:
            raise ValueError(f"it cannot be {quote(word)}.\n{suggest(word, known)}")
        return str(word).casefold()

    return _for_each_value(convert)


def folder_name() -> BeforeValidator:
    """Require text that can name a folder on any file system."""

    def convert(text: Any) -> Any:
        if not re.fullmatch(r"\w[\w.-]{0,99}", str(text)):
            raise ValueError(
                f"{quote(text)} must be up to 100 letters, digits, dots, hyphens or underscores, "
                "and start with a letter or digit, since it names a folder."
            )
        return text

    return _for_each_value(convert)


def _for_each_value(convert: Callable[[Any], Any]) -> BeforeValidator:
    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert, value))
        return None if value is None else convert(value)

    return BeforeValidator(apply)
