"""Read rows in JSON: an array of objects, one object after another, or SuperNI's `Instances`.

`datasets` would give each column one type, and so turn `1` into `1.0` and text into dates.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from olora_ray.data.readers.nested import is_chat
from olora_ray.data.readers.packed import format_of
from olora_ray.data.readers.table import Number, Table, check_distinct, check_size, field_of
from olora_ray.data.readers.text_lines import lines_of
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.yaml_files import MAX_DEPTH

MAX_DOCUMENT_BYTES = 250_000_000
"""The largest `.json` file. It has a limit of its own, since one line may hold all its rows."""

_NOT_SPACE = re.compile(r"\S")
_ITEM = re.compile(r"[^\s,]")


def read_json(path: Path, size: int) -> Table:
    """Read a JSON or JSON Lines file, which has `size` bytes when it is unpacked."""
    if format_of(path) != ".json":
        text = "".join(lines_of(path))
    elif size <= MAX_DOCUMENT_BYTES:
        text = "".join(lines_of(path, MAX_DOCUMENT_BYTES))
    else:
        raise InputError(f"{path} has over {MAX_DOCUMENT_BYTES:,} bytes. Save it as JSON Lines.")
    try:
        return _table(path, list(_values(path, text)))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid JSON: {error.msg}.\nCorrect that line. JSON "
            "has double quotes, and no comments, code fences or commas after the last entry."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: a row may be nested at most {MAX_DEPTH} levels deep.") from None
    except UnicodeEncodeError as error:
        raise InputError(f"{path}: {quote(error.object)} holds half of a character.") from None


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Yield the line on which each row starts, and the row."""

    def pairs(items: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(items)) < len(items):
            check_distinct((key for key, _ in items), f"{path}: an object")
        return found

    numbers: dict[str, Any] = dict.fromkeys(["parse_int", "parse_float", "parse_constant"], Number)
    decode = json.JSONDecoder(object_pairs_hook=pairs, **numbers).raw_decode
    line, counted, end, rows = 1, 0, 0, 0
    while found := _NOT_SPACE.search(text, end):
        value, end = decode(text, place := found.start())
        is_array = isinstance(value, list) and not is_chat(value)
        for item in value if is_array else [value]:
            if is_array:  # The array is known to be sound: this only finds where its items lie.
                if place == found.start():
                    place += 1  # Step over the opening bracket.
                place = next(_ITEM.finditer(text, place)).start()
            line, counted, rows = line + text.count("\n", counted, place), place, rows + 1
            check_size(str(path), rows, 1)
            yield line, {"messages": item} if is_chat(item) else item
            if is_array:
                place = decode(text, place)[1]


def _table(path: Path, values: list[tuple[int, Any]]) -> Table:
    table, only = Table(str(path)), values[0][1] if len(values) == 1 else None
    if isinstance(only, dict) and isinstance(only.get("Instances"), list):
        definition = only.get("Definition") or ""
        table.definition = field_of(definition[0] if isinstance(definition, list) else definition)
        table.unit, values = "instance", list(enumerate(only["Instances"], 1))
    elif isinstance(only, dict) and (rows := _from_pandas(only)):
        table.unit, values = "row", list(enumerate(rows, 1))
    elif len({line for line, _ in values}) < len(values):
        table.unit, values = "row", list(enumerate((value for _, value in values), 1))
    for place, value in values:
        if not isinstance(value, dict):
            where = f"{path}, {table.unit} {place}"
            raise InputError(f"{where} must be an object, not {quote(value)}.")
    columns = dict.fromkeys(key for _, value in values for key in value)
    check_size(str(path), len(values), len(columns))
    for place, value in values:
        table.add(place, {key: field_of(value.get(key)) for key in columns})
    return table


def _from_pandas(content: dict[str, Any]) -> list[Any]:
    """Return the rows of a file that pandas' `to_json()` saved, or nothing for any other file.

    By default it saves each column as an object, whose keys are the rows' numbers.
    """
    columns = list(content.values())
    if not (columns and all(isinstance(own, dict) for own in columns)):
        return []
    if not all(own.keys() == columns[0].keys() and all(map(str.isdigit, own)) for own in columns):
        return []
    return [{name: own[row] for name, own in content.items()} for row in columns[0]]
