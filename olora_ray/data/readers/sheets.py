"""Read rows under a header, as spreadsheets save them: CSV, TSV and Excel."""

import csv
import threading
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from olora_ray.data.readers.packed import format_of
from olora_ray.data.readers.quotes import (
    Line,
    QuoteError,
    Quotes,
    is_one_row_per_line,
    literal_rows,
    paired_rows,
)
from olora_ray.data.readers.table import (
    MAX_ROW_CHARACTERS,
    MAX_ROWS,
    Absent,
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


class Header(NamedTuple):
    """What is known of a file's columns beforehand."""

    likely: Collection[str] = ()
    """Names to expect. The header is the first row with the most of them, below any title."""
    given: Sequence[str] = ()
    """The names of all columns, for a file that has no header."""
    quotes: Quotes = "auto"
    may_repeat: bool = False
    """Skip a row that is the header again, as files that were pasted together have it."""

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
    separators = "\t,;" if format_of(path) == ".tsv" else ",;\t"
    first = [pair for pair in top if pair[1].strip(' ,;\t"\r\n')][: header.depth]
    starts = [(n, text, _separator(text, separators)) for n, text in first or top[:1]]
    start, _, separator = max(starts, key=lambda s: header.matches(_split(*s[1:])))

    def rest() -> Iterator[str]:
        return islice(lines_of(path), start - 1, None)

    if header.quotes != "literal":
        try:
            rows = paired_rows(rest(), start, separator, check=header.quotes == "auto")
            return _table(Table(str(path)), rows, header)
        except QuoteError as error:
            is_open = header.quotes == "auto" and separator == "\t" and not error.may_be_meant
            if not (is_open and is_one_row_per_line(rest(), separator)):
                raise InputError(
                    f'{path}, {error}.\nA field that holds {separator!r} or starts with " must be '
                    "in quotes, with its own quotes doubled. In a task file, `quotes: literal` "
                    "makes each line a row, and `quotes: paired` trusts fields of several lines."
                ) from None
    return _table(Table(str(path)), literal_rows(rest(), start, separator), header)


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


def _table(table: Table, lines: Iterable[Line], header: Header) -> Table:
    filled = (line for line in lines if any(map(str.strip, line[1])))
    start, names = (0, list(header.given)) if header.given else next(filled, (0, []))
    written = _bare(names)
    names = [name.strip() or f"column {index + 1}" for index, name in enumerate(names)]
    check_size(table.where, 0, len(names))
    check_distinct(names, f"{table.where}: its header")
    blank = Absent() if table.unit == "line" else ""  # A workbook saves no empty cells.
    for number, fields in filled:
        if header.may_repeat and _bare(fields) == written:
            continue
        if any(map(str.strip, fields[len(names) :])):
            source = f"the header in {table.unit} {start}" if start else "`columns`"
            raise InputError(
                f"{table.where}, {table.unit} {number} has {len(fields)} fields, but {source} "
                f"names {quote(names)}.\nA field that holds the separator must be in quotes."
            )
        table.add(number, dict(zip(names, chain(fields, repeat(blank)), strict=False)))
    for index, name in enumerate(names):
        if name == f"column {index + 1}" and not any(row[name] for row in table):
            for row in table:
                del row[name]
    return table


def _bare(fields: Sequence[str]) -> str:
    """Join fields without what can differ between two copies of a header."""
    return "\t".join(field.strip('\ufeff" ') for field in fields).rstrip().casefold()
