"""Multiple-choice rows: their choices get letters, and the answer is the right one's letter."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from string import ascii_uppercase as LETTERS
from typing import Literal, NamedTuple, get_args

from olora_ray.data.readers.nested import text_in, value_in
from olora_ray.data.readers.table import field_of
from olora_ray.utils.errors import quote

Notation = Literal["letter", "text", "from0", "from1"]
"""How a file names the right choice: by its letter, its text, or its number from 0 or from 1."""
NOTATIONS: tuple[Notation, ...] = get_args(Notation)

_LISTS = ("choices", "options", "endings", "answer_choices")
_LETTERED = re.compile(r"((?:option|choice|answer|opt?)?[ _]?)([a-z])")
_NUMBERED = re.compile(r"((?:option|choice|ending|sol)[ _]?)(\d)")
_SEQUENCES = LETTERS.lower(), "0123456789", "123456789"


class Choice(NamedTuple):
    letter: str
    text: str
    key: str = ""
    """What the file calls it, if it has names of its own for the choices."""


def choice_columns(columns: Iterable[str]) -> tuple[str, ...]:
    """Find a column that lists the choices, or a series such as A, B, C or option1, option2."""
    series = defaultdict[str, dict[str, str]](dict)
    for column in columns:
        if (name := column.casefold()) in _LISTS:
            return (column,)
        if found := _LETTERED.fullmatch(name) or _NUMBERED.fullmatch(name):
            series[found[1]][found[2]] = column
    for members in series.values():
        marks = "".join(sorted(members))
        if len(marks) > 1 and marks in (s[: len(marks)] for s in _SEQUENCES):
            return tuple(members[mark] for mark in marks)
    return ()


def choices_in(fields: Sequence[str]) -> tuple[Choice, ...]:
    """Read a row's choices from one field that lists them, or from a field for each.

    Raises `ValueError`.
    """
    value = value_in(fields[0]) if len(fields) == 1 else list(fields)
    if isinstance(value, list) and all(isinstance(v, dict) and "text" in v for v in value):
        value = {"text": [v["text"] for v in value], "label": [v.get("label") for v in value]}
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # As ARC has them.
        keys, texts = value.get("label") or [], value["text"]
    elif isinstance(value, dict | list):
        keys, texts = (
            (list(value), list(value.values())) if isinstance(value, dict) else ([], value)
        )
    else:
        raise ValueError(
            f"choices must be a list, written as JSON in a sheet, not {quote(str(fields[0]))}. "
            "To show them as they are typed, list their column under `text` in a task file"
        )
    keys = [*map(field_of, keys), *[""] * len(texts)]
    named = zip(LETTERS, (text_in(field_of(text)) for text in texts), keys, strict=False)
    choices = tuple(Choice(*choice) for choice in named if choice[1])
    if len(choices) < 2 or len(texts) > len(LETTERS):
        count = len(choices) if len(choices) < 2 else len(texts)
        raise ValueError(f"a question has 2 to {len(LETTERS)} choices, not {count}")
    return choices


def letter_of(answer: str, choices: Sequence[Choice], notation: str) -> str | None:
    """Return the letter of the choice that an answer names, or None."""
    names: Mapping[str, str]
    if notation == "text":
        names = {choice.text: choice.letter for choice in reversed(choices)}
    elif notation == "letter":
        names = {(choice.key or choice.letter).upper(): choice.letter for choice in choices}
        answer = answer.strip("().").upper()
    else:
        first = int(notation.removeprefix("from"))
        answer = answer.removesuffix(".0")  # pandas saves whole numbers so if any is missing.
        names = {str(LETTERS.index(choice.letter) + first): choice.letter for choice in choices}
    return names.get(answer)


def fitting_notations(answers: Sequence[tuple[str, Sequence[Choice]]]) -> list[Notation]:
    """List the notations that explain the most answers. Those that agree count as one."""
    readings = {n: tuple(letter_of(*answer, n) for answer in answers) for n in NOTATIONS}
    fewest = min(letters.count(None) for letters in readings.values())
    best = [n for n in NOTATIONS if readings[n].count(None) == fewest]
    if best[0] == "letter":
        return best[:1]
    return list({readings[notation]: notation for notation in best}.values())
