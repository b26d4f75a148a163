"""Split the lines of a CSV or TSV file into fields, so that no row is lost to a stray quote.

In CSV a quote at the start of a field opens it, and the next one closes it, however many lines
later. Many TSV files, such as GLUE's, know no such rule: their quotes are just text.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Literal

Quotes = Literal["auto", "paired", "literal"]

Line = tuple[int, list[str]]
"""The number of the line on which a row starts, and the row's fields."""

_SHARE_LIKE_ROWS = 0.8


class QuoteError(Exception):
    """A file's quotes do not pair up, or they pair up so as to swallow rows."""

    def __init__(self, line: int, problem: str, *, may_be_meant: bool = False) -> None:
        super().__init__(f"line {line}: {problem}")
        self.may_be_meant = may_be_meant
        """True if the file could also be sound, with a field of two lines."""


def literal_rows(lines: Iterable[str], start: int, separator: str) -> Iterator[Line]:
    """Yield each line as a row. `start` is the number of the first."""
    return enumerate((line.rstrip("\r\n").split(separator) for line in lines), start)


def is_one_row_per_line(lines: Iterable[str], separator: str) -> bool:
    """Tell whether all lines have the same number of fields, if quotes are just text."""
    return len({line.count(separator) for line in lines if line.strip()}) == 1


def paired_rows(lines: Iterable[str], start: int, separator: str, *, check: bool) -> Iterator[Line]:
    """Yield the rows by the rules of CSV. Raises `QuoteError`, at the latest after the last row.

    Args:
        check: look for quoted fields that are really several rows.
    """
    taken: list[str] = []

    def noted(line: str) -> str:
        taken.append(line)
        return line

    number, watch = start, _Watch(separator)
    try:
        for fields in csv.reader(map(noted, lines), delimiter=separator, strict=True):
            if check and fields:
                watch.see(number, fields, taken)
            yield number, fields
            number += len(taken)
            taken.clear()
    except csv.Error as error:
        raise QuoteError(number, str(error)) from None
    watch.judge()


class _Watch:
    """Collects what tells a field of several lines from rows that a stray quote has swallowed."""

    def __init__(self, separator: str) -> None:
        self._separator, self._width = separator, 0
        # In prose, a comma comes before a space, a line end or three digits.
        self._between_fields = re.compile(rf"{separator}(?!\s|$|(?<=\d,)\d\d\d\b)")
        self._spans: list[Line] = []
        self._firsts: set[str] = set()
        self._lasts: set[str] = set()
        self._quotes_on_purpose = False

    def see(self, number: int, fields: list[str], lines: list[str]) -> None:
        separator = self._separator
        if not self._width:
            self._width = len(fields)
            if separator == "\t" or f"{separator} " in lines[0]:
                self._between_fields = re.compile(separator)
        self._firsts.add(fields[0].strip())
        self._lasts.add(fields[-1].strip())
        if '"' not in lines[0] or self._width == 1:
            return
        counts = [line.count(separator) + 1 for line in lines if line.strip()]
        fits_without_quotes = set(counts) == {self._width} and len(fields) != self._width
        if fits_without_quotes and (len(counts) > 1 or separator == "\t"):
            raise QuoteError(number, "a quote opens a field that swallows the next one")
        if len(counts) > 1 and _mostly(count >= self._width for count in counts):
            self._spans.append((number, list(lines)))
        elif len(lines) > 1 or counts[0] > len(fields):
            self._quotes_on_purpose = True

    def judge(self) -> None:
        for number, lines in self._spans:
            filled = [line.strip("\r\n") for line in lines if line.strip()]
            if self._has_known_labels(filled) or self._looks_like_rows(filled):
                last = number + len(lines) - 1
                problem = f"a quote opens a field that swallows the rows up to line {last}"
                raise QuoteError(number, problem, may_be_meant=len(filled) == 2)

    def _has_known_labels(self, lines: list[str]) -> bool:
        """Tell whether the lines all end, or all start, with a field that whole rows have there."""
        rows = [[field.strip() for field in line.split(self._separator)] for line in lines]
        ends = all(row[-1] and row[-1] in self._lasts for row in rows[:-1])
        return ends or all(row[0] and row[0] in self._firsts for row in rows[1:])

    def _looks_like_rows(self, lines: list[str]) -> bool:
        widths = [len(self._between_fields.findall(line)) + 1 for line in lines]
        if self._quotes_on_purpose and len(lines) == 2:
            return False
        return _mostly(width == self._width for width in widths)


def _mostly(facts: Iterable[bool]) -> bool:
    listed = list(facts)
    return sum(listed) >= _SHARE_LIKE_ROWS * len(listed)
