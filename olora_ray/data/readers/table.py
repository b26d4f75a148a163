"""Rows as they were read: each field is the text that was typed, and each row knows its line."""

import json
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

from olora_ray.utils.errors import InputError, quote, suggest
from olora_ray.utils.yaml_files import MAX_DEPTH

MAX_ROW_CHARACTERS = 1_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 1_000
MAX_FIELDS = 50_000_000


class Table(list[dict[str, str]]):
    """The rows of a file, each as its fields by column. All have the same keys. None is empty."""

    def __init__(self, where: str, unit: str = "line") -> None:
        """Start an empty table. Errors name a row by `where`, `unit` and its place."""
        self.where, self.unit = where, unit
        self.places: list[int] = []
        self.definition: str | None = None
        """The instruction that a SuperNI file has beside its rows."""
        self._shards: list[tuple[int, str, str]] = []
        """For a joined table, the first index, `where` and `unit` of each of its parts."""

    @classmethod
    def joined(cls, shards: Sequence["Table"], columns: Sequence[str]) -> Self:
        """Put tables one after the other. Each row still knows its own file."""
        whole = cls(f"{shards[0].where} and the {len(shards) - 1} after it")
        whole.definition = shards[0].definition
        check_size(whole.where, sum(map(len, shards)), len(columns))
        for shard in shards:
            whole._shards.append((len(whole), shard.where, shard.unit))
            whole.extend({name: row.get(name, "") for name in columns} for row in shard)
            whole.places += shard.places
        return whole

    def add(self, place: int, row: dict[str, str]) -> None:
        """Append a row unless it is empty. Refuse a row or a table that is too large."""
        if not any(field.strip() for field in row.values()):
            return
        self.append(row)
        self.places.append(place)
        if (length := sum(map(len, row.values()))) > MAX_ROW_CHARACTERS:
            limit = f"a row may have {MAX_ROW_CHARACTERS:,}"
            raise InputError(f"{self.at(len(self) - 1)} has {length:,} characters; {limit}.")
        check_size(self.where, len(self), len(row))

    def at(self, index: int) -> str:
        """Say where a row is, such as "train.csv, line 12"."""
        shard = bisect_right(self._shards, index, key=lambda shard: shard[0])
        where, unit = self._shards[shard - 1][1:] if shard else (self.where, self.unit)
        return f"{where}, {unit} {self.places[index]}"


class Nested(str):
    """A field that is a list or an object. As a string it is JSON, and `value` is the original."""

    value: Any


class Absent(str):
    """The empty field of a line that ends before the last column."""


class Number(str):
    """A JSON number as it was typed."""


def field_of(value: Any) -> str:
    """Turn a value of any type into a field's text."""
    text = _text(value)
    if isinstance(value, dict | list):
        text = Nested(text)
        text.value = value
    return text


def check_size(where: str, rows: int, columns: int) -> None:
    sizes = {"rows": (rows, MAX_ROWS), "columns": (columns, MAX_COLUMNS)}
    for what, (count, most) in (sizes | {"fields": (rows * columns, MAX_FIELDS)}).items():
        if count > most:
            raise InputError(
                f"{where} has over {most:,} {what}, which is the limit. Take a sample."
            )


def check_distinct(names: Iterable[str], where: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{where} names {quote(name)} {count} times.")


def column_named(table: Table, name: str) -> str | None:
    """Return the column that `name` means in any letter case, or None if there is not just one."""
    if name in table[0]:
        return name
    found = [column for column in table[0] if column.casefold() == name.casefold()]
    return found[0] if len(found) == 1 else None


def find_column(table: Table, name: str, where: str) -> str:
    """Return the column that `name` means, in any letter case."""
    if (found := column_named(table, name)) is None:
        columns = list(table[0])
        raise InputError(
            f"{where} has no column {quote(name)}; its header names {quote(columns)}.\n"
            + suggest(name, columns[:20])
        )
    return found


def _text(value: Any, depth: int = 0) -> str:
    if depth > MAX_DEPTH:
        raise RecursionError(f"a row may be nested at most {MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        items = (f"{_text(k, 1)}: {_text(v, depth + 1)}" for k, v in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list):
        return f"[{', '.join(_text(item, depth + 1) for item in value)}]"
    if isinstance(value, bool) or (depth and (value is None or type(value) is str)):
        value = json.dumps(value, ensure_ascii=False)
    # Encoding refuses an unpaired surrogate, which a tokenizer would crash on.
    return "" if value is None else str(value).encode().decode()
