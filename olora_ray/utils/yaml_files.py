"""Read YAML, and turn what fails validation into one clear error."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError

from olora_ray.utils.errors import InputError, quote, suggest

MAX_BYTES = 1_000_000
MAX_DEPTH = 16
MAX_VALUES = 500_000

M = TypeVar("M", bound=BaseModel)


class Strict(BaseModel):
    """A model that is immutable and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def parse(content: str | bytes, where: str, *, as_text: bool = False) -> Any:
    """Parse safe YAML 1.2: `1e-3` is a number, `no` is text and a repeated key is an error.

    With `as_text`, every scalar stays as it was typed.
    """
    reader = YAML(typ="base" if as_text else "safe", pure=True)
    reader.max_depth = MAX_DEPTH
    try:
        if "*" in str(content) and _size(reader.compose(content), {}) > MAX_VALUES:
            raise InputError(
                f"{where}: its aliases expand to over {MAX_VALUES:,} values, the limit."
            )
        return reader.load(content)
    except (YAMLError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error)
        raise InputError(f"{where}{line}: not valid YAML: {problem.splitlines()[0]}") from None


def _size(node: Any, known: dict[int, float], depth: int = 0) -> float:
    """Count the values that a node would have with every alias expanded, without expanding any."""
    if not isinstance(getattr(node, "value", None), list):
        return 1
    if id(node) not in known:
        known[id(node)] = math.inf  # This stands for a node that holds itself, or is too deep.
        if depth <= MAX_DEPTH:
            parts = (p for item in node.value for p in (item if type(item) is tuple else [item]))
            known[id(node)] = 1 + sum(_size(part, known, depth + 1) for part in parts)
    return known[id(node)]


def read_mapping(path: Path, *, as_text: bool = False) -> dict[Any, Any]:
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} has {size:,} bytes; a YAML file may have {MAX_BYTES:,}.")
        return parse_mapping(path.read_bytes(), str(path), as_text=as_text)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def parse_mapping(text: bytes, where: str, *, as_text: bool = False) -> dict[Any, Any]:
    if len(text) > MAX_BYTES:
        raise InputError(f"{where} has {len(text):,} bytes; a YAML file may have {MAX_BYTES:,}.")
    content = parse(text, where, as_text=as_text)
    if not isinstance(content, dict):
        found = "nothing" if content is None else quote(content)
        raise InputError(f"{where} must hold `key: value` lines, but holds {found}.")
    return content


def check_keys(given: Iterable[Any], known: Iterable[str], where: str, what: str = "key") -> None:
    known = list(known)
    for key in given:
        if key not in known:
            raise InputError(f"{where}: there is no {what} {quote(key)}.\n{suggest(key, known)}")


def validate(model: type[M], content: Any, where: str, what: str = "key") -> M:
    if not isinstance(content, dict):
        raise InputError(f"{where}: expected `key: value` pairs, not {quote(content)}.")
    check_keys(content, model.model_fields, where, what)
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
    rule = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    if not first["loc"]:
        raise InputError(f"{where}: {rule}.")
    key = first["loc"][0]
    if first["type"] == "missing":
        raise InputError(f"{where}: {key} is incomplete or missing.")
    message = f"{where}: {key} cannot be {quote(first['input'])}: {rule}"
    message += "" if rule.endswith("?") else "."
    if first["type"] == "literal_error":
        hint = suggest(first["input"], re.findall("'(.*?)'", first["ctx"]["expected"]))
        message += f"\n{hint}" if hint.endswith("?") else ""
    raise InputError(message)
