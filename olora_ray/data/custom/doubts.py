"""Warn of answers that were read as they are written, but probably not as they were meant."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from olora_ray.data.readers.table import Table
from olora_ray.utils.errors import quote

_BLANKS = ("nan", "na", "n/a", "#n/a", "none", "null", "<na>")
_LIST = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
_MOST_NAMED = 5

log = logging.getLogger(__name__)


def warn_of_stray_labels(table: Table, labels: Sequence[str], column: str) -> None:
    """Warn of labels that look like a repeated header, a blank or another label, or are rare."""
    rows = defaultdict(list)
    for index, label in enumerate(labels):
        rows[label].append(table.places[index])
    typical = sorted(len(rows[label]) for label in labels)[len(labels) // 2]
    strays = [
        f"{quote(label)} ({table.unit} {', '.join(map(str, places[:_MOST_NAMED]))})"
        for label, places in rows.items()
        if label.casefold() == column.casefold()
        or (label.casefold() in _BLANKS and 4 * len(places) < typical)
        or (label != (plain := unicodedata.normalize("NFKC", label)) and plain in rows)
        or (len(places) <= 2 and 20 * len(places) < typical)
    ]
    if strays:
        log.warning(
            "warning: %s: these labels look like strays, and become options in every prompt: %s.\n"
            "Delete their rows, or list the real ones under `labels` in a task file.",
            table.where,
            ", ".join(strays[:_MOST_NAMED]) + (", …" if len(strays) > _MOST_NAMED else ""),
        )


def warn_of_lists_as_text(where: str, answers: Sequence[str]) -> None:
    """Warn if every answer is text that looks like a list."""
    if all(map(_LIST.fullmatch, answers)):
        log.warning(
            "warning: %s: answers such as %s are learned as they are typed. If they are lists of "
            "right answers, save the rows as JSON Lines or Parquet.",
            *(where, quote(answers[0])),
        )
