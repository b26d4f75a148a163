"""Read the text and the answers in a field that is a list or an object, never as its JSON."""

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from olora_ray.data.readers.table import Nested, field_of
from olora_ray.data.tasks import Turn, speaker_of
from olora_ray.utils.errors import quote

_TURN = (("role", "content"), ("from", "value"))  # OpenAI's keys, and ShareGPT's.
_THOUGHTS = ("reasoning_content", "reasoning", "thinking")
_CALLS = ("tool_calls", "function_call")
_TEXT_PARTS = ("text", "input_text", "output_text")
_MEDIA = re.compile("image|audio|video|file")


def tidy(field: str) -> str:
    """Normalise Unicode and line ends, so that a text is the same whichever system saved it."""
    return unicodedata.normalize("NFC", re.sub("\r\n?", "\n", field)).strip()


def is_chat(value: Any) -> bool:
    """Tell whether a value is a list of turns."""
    return isinstance(value, list) and bool(value) and all(map(_keys_of_turn, value))


def holds_chat(field: str) -> bool:
    return isinstance(field, Nested) and is_chat(field.value)


def value_in(field: str) -> Any:
    """Return the list or object in a field, which a sheet holds as JSON. Otherwise its text."""
    if isinstance(field, Nested):
        return field.value
    if field.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(field, parse_int=str, parse_float=str)
    return field


def text_in(field: str, turn_keys: Collection[str] = ()) -> str:
    """Return a field's text. A list gives a line for each entry, an object `key: value` lines."""
    return tidy(_as_text(field.value, turn_keys) if isinstance(field, Nested) else field)


def answers_in(field: str, turn_keys: Collection[str] = ()) -> list[str]:
    """Return a field's right answers, the one to learn first. Raises `ValueError`."""
    value: Any = field.value if isinstance(field, Nested) else field
    if is_chat(value):
        if len(value) > 1 and _is_assistant(value[0]):
            raise ValueError(
                f"the answer has {len(value)} turns, but only one can be learned. Move the "
                "earlier ones to the prompt, or save each whole chat in a column `messages`"
            )
        value = _as_text(value[-1:], turn_keys)
    if isinstance(value, dict) and "text" in value:  # As SQuAD has them.
        value = value["text"]
    listed = value if isinstance(value, list) else [value]
    listed = [item.get("text", item) if isinstance(item, dict) else item for item in listed]
    if any(isinstance(item, dict | list) for item in listed):
        raise ValueError(f"an answer must be text or a list of texts, not {quote(str(field))}")
    return list(dict.fromkeys(filter(None, (tidy(field_of(item)) for item in listed))))


def turns_in(field: str, turn_keys: Collection[str] = ()) -> list[Turn]:
    """Return the turns of a chat. Raises `ValueError`.

    Args:
        turn_keys: the keys of a turn to read besides its role and content, such as `tool_calls`.
    """
    return [_turn(turn, turn_keys) for turn in _chat_in(field)]


def exchange_in(field: str, turn_keys: Collection[str] = ()) -> tuple[list[Turn], str]:
    """Return the turns before the assistant's last one, and that one's text."""
    chat, turns = _chat_in(field), turns_in(field, turn_keys)
    own = [
        number
        for number, turn in enumerate(chat)
        if _is_assistant(turn) and not ("weight" in turn_keys and _is_unwanted(turn))
    ]
    return (turns[: own[-1]], tidy(turns[own[-1]].text)) if own else (turns, "")


def history_in(field: str, turn_keys: Collection[str] = ()) -> list[Turn]:
    """Return earlier turns, given as a chat or as Alpaca's pairs. Raises `ValueError`."""
    if is_chat(pairs := value_in(field) or []):
        return [_turn(turn, turn_keys) for turn in pairs]
    if not (isinstance(pairs, list) and all(isinstance(p, list) and len(p) == 2 for p in pairs)):
        raise ValueError(
            f"a history must be a list of turns or of [question, answer] pairs, not "
            f"{quote(str(field))}. For other text, list the column under `text` in a task file"
        )
    roles = "user", "assistant"
    return [Turn(r, _as_text(text)) for pair in pairs for r, text in zip(roles, pair, strict=True)]


def transcript(turns: Sequence[Turn]) -> str:
    """Write turns as `role: text` lines. A single turn is just its text."""
    return turns[0].text if len(turns) == 1 else "\n".join(map(": ".join, turns))


def turn_keys_in(field: str) -> set[str]:
    """Find the keys besides role and content that change what a chat's turns say."""
    turns = field.value if isinstance(field, Nested) and is_chat(field.value) else []
    found = {key for turn in turns for key in (*_THOUGHTS, *_CALLS) if turn.get(key)}
    return found | {"weight" for turn in turns if _is_unwanted(turn)}


def _chat_in(field: str) -> list[dict[str, Any]]:
    if not is_chat(turns := value_in(field)):
        raise ValueError(f"{quote(str(field))} is not a list of turns, each with role and content")
    return list(turns)


def _keys_of_turn(value: Any) -> tuple[str, ...]:
    """Return the keys of a turn's role and text, or nothing if the value is no turn."""
    for role, content in _TURN if isinstance(value, dict) else ():
        if isinstance(value.get(role), str) and any(key in value for key in (content, *_CALLS)):
            return role, content
    return ()


def _is_assistant(turn: dict[str, Any]) -> bool:
    return speaker_of(turn[_keys_of_turn(turn)[0]]) == "assistant"


def _is_unwanted(turn: dict[str, Any]) -> bool:
    return field_of(turn.get("weight")) in ("0", "0.0")


def _turn(turn: dict[str, Any], turn_keys: Collection[str]) -> Turn:
    role, content = _keys_of_turn(turn)
    thoughts = [_as_text(turn.get(key)) for key in _THOUGHTS if key in turn_keys]
    calls = [call for key in _CALLS if key in turn_keys for call in _calls(turn.get(key))]
    return Turn(turn[role], "\n".join(filter(None, [*thoughts, _said(turn.get(content)), *calls])))


def _calls(value: Any) -> list[str]:
    """Write each call of a tool as JSON. Its id is left out, since no model could know it."""
    written = []
    for call in filter(None, value if isinstance(value, list) else [value]):
        if isinstance(call, dict):
            call = call.get("function") or {key: call[key] for key in call if key != "id"}
        if isinstance(call, dict) and type(call.get("arguments")) is str:
            with suppress(ValueError):
                call = call | {"arguments": json.loads(call["arguments"])}
        written.append(str(field_of(call)))
    return written


def _said(content: Any) -> str:
    """Return the text of a turn, which may come in typed parts."""
    if isinstance(content, list):
        return "\n".join(map(_said, content))
    if not (isinstance(content, dict) and isinstance(kind := content.get("type"), str)):
        return _as_text(content)
    if _MEDIA.search(kind):
        raise ValueError(f"a turn has a part of type {quote(kind)}, but only text can be read")
    rest = {key: item for key, item in content.items() if key != "type" and item is not None}
    for key in ("text", "value", "content"):
        if key in rest and (kind in _TEXT_PARTS or len(rest) == 1):
            return _as_text(rest[key])
    return _as_text(rest if kind in _TEXT_PARTS else content)


def _as_text(value: Any, turn_keys: Collection[str] = ()) -> str:
    if is_chat(value):
        return transcript([_turn(turn, turn_keys) for turn in value])
    if isinstance(value, list):
        return "\n".join(map(_as_text, value))
    if isinstance(value, dict):
        if value.get("type") == "text":
            return _said(value)
        return "\n".join(f"{key}: {_as_text(item)}" for key, item in value.items())
    return field_of(value)
