"""Find the row of totals that a spreadsheet has below its data."""

import math

from olora_ray.data.readers.table import Table
from olora_ray.utils.errors import InputError, quote

_HEADINGS = ("total", "totals", "grand total", "sum")


def check_has_no_totals(table: Table) -> None:
    """Refuse a last row that is headed "Total" and holds the sum of a column."""
    if len(table) < 3:
        return
    last = table[-1]
    if not any(field.strip(" :").casefold() in _HEADINGS for field in last.values()):
        return
    for column in last:
        if _ends_with_its_sum([row[column] for row in table]):
            raise InputError(
                f"{table.at(len(table) - 1)}: {quote(last[column])} is the sum of column "
                f"{quote(column)}, so this is a row of totals and no example.\nDelete the row."
            )


def _ends_with_its_sum(fields: list[str]) -> bool:
    try:
        total, numbers = float(fields[-1]), [float(field) for field in fields[:-1] if field.strip()]
    except ValueError:
        return False
    return math.isclose(total, sum(numbers))
