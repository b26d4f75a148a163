"""Read rows under a header, as spreadsheets save them: CSV, TSV and Excel."""

import csv
import logging
import threading
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from olora_ray.data.readers.table import (
    MAX_ROW_CHARACTERS,
    MAX_ROWS,
    Table,
    check_distinct,
    check_size,
    field_of,
)
from olora_ray.data.readers.text_lines import lines_of
from olora_ray.utils.errors import InputError, quote

MAX_UNPACKED_BYTES = 1_000_000_000
_TITLE_ROWS = 10
_LINES_LOOKED_AT = 1000
_FIELD_LIMIT_LOCK = threading.Lock()

log = logging.getLogger(__name__)

Line = tuple[int, list[str]]
"""The number of the line on which a row starts, and the row's fields."""


class Header(NamedTuple):
    """What is known of a file's columns beforehand."""

    likely: Collection[str] = ()
    """Names to expect. The header is the first row with the most of them, below any title."""
    given: Sequence[str] = ()
    """The names of all columns, for a file that has no header."""

    @property
    def depth(self) -> int:
        """The number of rows at the top among which the table may start."""
        return 1 if self.given else _TITLE_ROWS

    def matches(self, fields: Iterable[str]) -> int:
        """Count the likely names among a row's fields."""
        return len(
            {field.strip().casefold() for field in fields} & set(map(str.casefold, self.likely))
        )


@contextmanager
def _allowing_long_fields() -> Iterator[None]:
    """Raise the `csv` module's limit inside this block. All threads share that one limit."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
        try:
            yield
        finally:
            csv.field_size_limit(before)


@_allowing_long_fields()
def read_csv(path: Path, header: Header) -> Table:
    """Read a CSV or TSV file, finding its separator and its header."""
    with closing(lines_of(path)) as lines:
        top = [pair for pair in enumerate(islice(lines, _LINES_LOOKED_AT), 1) if pair[1].strip()]
    if not top:
        return Table(str(path))
    # Spreadsheets separate by the custom of their locale, whatever the file is called.
    separators = "\t,;" if path.suffix.lower() == ".tsv" else ",;\t"
    first = [pair for pair in top if pair[1].strip(' ,;\t"\r\n')][: header.depth]
    starts = [(n, text, _separator(text, separators)) for n, text in first or top[:1]]
    start, _, separator = max(starts, key=lambda s: header.matches(_split(*s[1:])))
    spans: list[Line] = []
    table = _table(Table(str(path)), _records(path, start, separator, spans), header)
    _check_quotes(table, spans, separator)
    return table


def read_excel(path: Path, header: Header) -> Table:
    """Read the first sheet that has the most of the likely columns. Formulas give their values."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes, the limit.")
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            starts = [(s, *line) for s in book for line in islice(_sheet_rows(s), header.depth)]
            if not starts:
                return Table(str(path))
            sheet, start, _ = max(starts, key=lambda found: header.matches(found[2]))
            lines = (line for line in _sheet_rows(sheet) if line[0] >= start)
            return _table(Table(f"{path}, sheet {quote(sheet.title)}", "row"), lines, header)
    except InputError:
        raise
    except Exception as error:  # The zip, XML and openpyxl libraries raise many kinds.
        raise InputError(f"{path} is not a whole Excel workbook: {error}.") from None


def _sheet_rows(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # Some programs save a wrong size.
    for number, values in enumerate(islice(sheet.values, MAX_ROWS), 1):
        if any(value is not None for value in values):
            yield number, list(map(field_of, values))


def _separator(line: str, separators: str) -> str:
    return max(separators, key=lambda separator: len(_split(line, separator)))


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:MAX_ROW_CHARACTERS].rstrip("\r\n")], delimiter=separator))


def _records(path: Path, start: int, separator: str, spans: list[Line]) -> Iterator[Line]:
    """Yield the rows from line `start` on.

    If a row spans several lines that each look like a row, append those lines to `spans`.
    """
    taken: list[str] = []

    def noted(line: str) -> str:
        taken.append(line)
        return line

    number, width = start, 0
    lines = map(noted, islice(lines_of(path), start - 1, None))
    try:
        for fields in csv.reader(lines, delimiter=separator, strict=True):
            width = width or len(fields)
            own = [line for line in taken if line.strip()]
            if len(own) > 1 and all(line.count(separator) >= width - 1 for line in own):
                spans.append((number, list(taken)))
            yield number, fields
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}.\n{_quoting_advice(separator)}") from None


def _quoting_advice(separator: str) -> str:
    field = f'A field that holds {separator!r} or starts with "'
    return f"{field} must be in quotes, with its own quotes doubled."


def _table(table: Table, lines: Iterable[Line], header: Header) -> Table:
    filled = (line for line in lines if any(map(str.strip, line[1])))
    start, names = (0, list(header.given)) if header.given else next(filled, (0, []))
    names = [name.strip() or f"column {index + 1}" for index, name in enumerate(names)]
    check_size(table.where, 0, len(names))
    check_distinct(names, f"{table.where}: its header")
    for number, fields in filled:
        if any(map(str.strip, fields[len(names) :])):
            source = f"the header in {table.unit} {start}" if start else "`columns`"
            raise InputError(
                f"{table.where}, {table.unit} {number} has {len(fields)} fields, but {source} "
                f"names {quote(names)}.\nA field that holds the separator must be in quotes."
            )
        table.add(number, dict(zip(names, chain(fields, repeat("")), strict=False)))
    for index, name in enumerate(names):
        if name == f"column {index + 1}" and not any(row[name] for row in table):
            for row in table:
                del row[name]
    return table


def _check_quotes(table: Table, spans: list[Line], separator: str) -> None:
    """Refuse or warn of rows that a stray quote may have merged.

    A stray quote opens a field that the next quote closes, and makes one row of all between. That
    is taken as certain if each of those lines starts or ends with a label of other rows.
    """
    if not (spans and table):
        return
    columns = list(table[0])
    starts, ends = ({row[columns[n]].strip() for row in table} - {""} for n in (0, -1))
    for number, lines in spans:
        rows = [line.strip().split(separator) for line in lines if line.strip()]
        is_known = all(r[-1] in ends for r in rows[:-1]) or all(r[0] in starts for r in rows[1:])
        if len(columns) > 1 and is_known:
            raise InputError(
                f"{table.where}, line {number}: a quote opens a field that swallows the rows up to "
                f"line {number + len(lines) - 1}.\n{_quoting_advice(separator)}"
            )
    number, lines = max(spans, key=lambda span: len(span[1]))
    log.warning(
        "warning: %s: lines %d to %d are one row, as a quoted field spans them (%d such). "
        "If they are rows of their own, a stray quote has swallowed them.",
        *(table.where, number, number + len(lines) - 1, len(spans)),
    )
