"""Reading the manual's tables."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def table_rows(text):
    """Each row of a Markdown page's tables, as cells by column name."""
    for block in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        yield from (dict(zip(lines[0], cells, strict=True)) for cells in lines[2:])


def interval(row):
    # A mean can lie exactly between two figures, and then the order of its sum must not decide.
    return f"{round(row.difference, 9):+z.1f} ({row.low:+z.1f} to {row.high:+z.1f})"
