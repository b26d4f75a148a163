"""Read the text and the answers in a field that is a list or an object, never as its JSON."""

import re
import unicodedata
from typing import Any

from olora_ray.data.readers.table import Nested, field_of
from olora_ray.utils.errors import quote

_TURN = (("role", "content"), ("from", "value"))  # OpenAI's keys, and ShareGPT's.
_ASSISTANT = ("assistant", "gpt", "model", "bot")


def tidy(field: str) -> str:
    """Normalise Unicode and line ends, so that a text is the same whichever system saved it."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", field)).strip()


def is_chat(value: Any) -> bool:
    """Tell whether a value is a list of turns."""
    return isinstance(value, list) and bool(value) and all(map(_turn, value))


def text_in(field: str) -> str:
    """Return a field's text. A list gives a line for each entry, an object `key: value` lines."""
    return tidy(_as_text(field.value) if isinstance(field, Nested) else field)


def answers_in(field: str) -> list[str]:
    """Return a field's right answers, the one to learn first. Raises `ValueError`."""
    value = field.value if isinstance(field, Nested) else field
    if is_chat(value):
        value = _as_text(value[-1:])
    if isinstance(value, dict) and "text" in value:  # As SQuAD has them.
        value = value["text"]
    listed = value if isinstance(value, list) else [value]
    listed = [item.get("text", item) if isinstance(item, dict) else item for item in listed]
    if any(isinstance(item, dict | list) for item in listed):
        raise ValueError(f"an answer must be text or a list of texts, not {quote(str(field))}")
    return list(dict.fromkeys(filter(None, (tidy(field_of(item)) for item in listed))))


def exchange_in(field: str) -> tuple[str, str]:
    """Return a chat before the assistant's last turn, and that turn. Raises `ValueError`."""
    if not (isinstance(field, Nested) and is_chat(turns := field.value)):
        raise ValueError(f"{quote(str(field))} is not a list of turns, each with role and content")
    own = [n for n, turn in enumerate(turns) if _turn(turn)[0].casefold() in _ASSISTANT]
    last = own[-1] if own else len(turns)
    return tidy(_as_text(turns[:last])), tidy(_as_text(turns[last : last + 1]))


def _turn(value: Any) -> tuple[str, ...]:
    """Return a turn's role and text, or nothing if the value is no turn."""
    for role, content in _TURN if isinstance(value, dict) else ():
        if isinstance(value.get(role), str) and content in value:
            return value[role], _as_text(value[content])
    return ()


def _as_text(value: Any) -> str:
    if is_chat(value):
        turns = list(map(_turn, value))
        return turns[0][1] if len(turns) == 1 else "\n".join(map(": ".join, turns))
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, dict):
        if value.get("type") == "text":  # A part of a turn.
            return _as_text(value.get("text"))
        return "\n".join(f"{key}: {_as_text(item)}" for key, item in value.items())
    return field_of(value)
