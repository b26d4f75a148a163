"""Helpers for text that is shown to users."""

import re
from collections.abc import Sequence


def printable(text: object) -> str:
    """Replace the control characters that would steer a terminal or break an SVG."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def short(name: object, most: int = 16) -> str:
    """Shorten a name by dropping its middle, since similar names often differ at their end."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Write the first few names, and an ellipsis if there are more."""
    return ", ".join([*map(printable, names[:most]), *(["…"] if len(names) > most else [])])


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, such as "1 group" or "2 groups"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, without its full stop."""
    return str(error).strip().partition("\n")[0].rstrip(".") or repr(error)
