"""The text and the answers in a cell that is a list or an object. None is ever its JSON."""

import re
import unicodedata
from typing import Any

from olora_ray.data.readers.table import Nested, cell_of
from olora_ray.utils.errors import quote

_TURN = (("role", "content"), ("from", "value"))  # OpenAI's keys, and ShareGPT's.
_ASSISTANT = ("assistant", "gpt", "model", "bot")


def tidy(cell: str) -> str:
    """The same text, whichever system saved it."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", cell)).strip()


def is_chat(value: Any) -> bool:
    """Whether it is a list of turns."""
    return isinstance(value, list) and bool(value) and all(map(_turn, value))


def text_in(cell: str) -> str:
    """A list gives a line for each entry, and an object a `key: value` line for each."""
    return tidy(_written(cell.value) if isinstance(cell, Nested) else cell)


def answers_in(cell: str) -> list[str]:
    """All that are right. The first is the one to learn. Raises `ValueError` with the cause."""
    value = cell.value if isinstance(cell, Nested) else cell
    if is_chat(value):
        value = _written(value[-1:])
    if isinstance(value, dict) and "text" in value:  # As SQuAD has them.
        value = value["text"]
    listed = value if isinstance(value, list) else [value]
    listed = [item.get("text", item) if isinstance(item, dict) else item for item in listed]
    if any(isinstance(item, dict | list) for item in listed):
        raise ValueError(f"an answer must be text or a list of texts, not {quote(str(cell))}")
    return list(dict.fromkeys(filter(None, (tidy(cell_of(item)) for item in listed))))


def exchange_in(cell: str) -> tuple[str, str]:
    """What precedes the last turn of the assistant, and that turn. Raises `ValueError`."""
    if not (isinstance(cell, Nested) and is_chat(turns := cell.value)):
        raise ValueError(f"{quote(str(cell))} is not a list of turns, each with role and content")
    own = [n for n, turn in enumerate(turns) if _turn(turn)[0].casefold() in _ASSISTANT]
    last = own[-1] if own else len(turns)
    return tidy(_written(turns[:last])), tidy(_written(turns[last : last + 1]))


def _turn(value: Any) -> tuple[str, ...]:
    """Its role and its text, or nothing if it is no turn."""
    for role, content in _TURN if isinstance(value, dict) else ():
        if isinstance(value.get(role), str) and content in value:
            return value[role], _written(value[content])
    return ()


def _written(value: Any) -> str:
    if is_chat(value):
        turns = list(map(_turn, value))
        return turns[0][1] if len(turns) == 1 else "\n".join(map(": ".join, turns))
    if isinstance(value, list):
        return "\n".join(map(_written, value))
    if isinstance(value, dict):
        if value.get("type") == "text":  # A part of a turn.
            return _written(value.get("text"))
        return "\n".join(f"{key}: {_written(item)}" for key, item in value.items())
    return cell_of(value)
