"""Word numbers, lists and verdicts, in the same way for sentences, tables and figures."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from olora_ray.analysis.stats.intervals import (
    HIGHER,
    LOWER,
    MOST_SEEDS,
    OPEN,
    SAME,
    SEEDS_ALONE,
    TOO_FEW_ROWS,
)
from olora_ray.analysis.tables.names import order_name

METRIC_NAMES = {
    "average_accuracy": "average accuracy",
    "forgetting": "forgetting",
    "learning_accuracy": "learning",
}
"""The three metrics that the report compares arms by, in the sequence of its tables."""


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "3 seeds"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(items: Sequence[str], most: int = 4, last: str = "and") -> str:
    """Join items as in "a, b and c". Past `most`, the rest are only counted."""
    items = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def in_brackets(text: str) -> str:
    return f" ({text})" if text else ""


def points(difference: float) -> str:
    """Write the size of a difference, without its sign."""
    return f"{abs(difference):.1f} points"


def duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:,.1f} hours"
    return count(round(hours * 60), "minute") if hours * 60 >= 1 else "under a minute"


def orders_in_words(orders: Sequence[str]) -> str:
    """Name one order or several numbered ones. Several others are only counted."""
    if len(orders) == 1:
        return order_name(orders[0])
    if all(map(str.isdigit, orders)):
        return f"orders {listed(sorted(orders), 6)}"
    return count(len(orders), "order")


def with_interval(row: Any) -> str:
    """Write a difference as in "-6.7 (-18.1 to +4.8)"."""
    if pd.isna(row.low) or row.verdict == SAME:
        return f"{row.difference:+z.1f}"
    return f"{row.difference:+z.1f} ({row.low:+z.1f} to {row.high:+z.1f})"


def mark(verdict: str) -> str:
    """Return the sign of a verdict, which `marks_explained` explains."""
    if verdict in (HIGHER, LOWER):
        return "*"
    return "?" if verdict in OPEN else "="


def marks_explained(verdicts: Iterable[str], margin: float) -> str:
    """Explain the signs of these verdicts, and no others."""
    meanings = {
        "*": "a clear difference",
        "=": f"no difference above {margin:g} points",
        "?": "it may be luck",
    }
    used = set(map(mark, verdicts))
    return "; ".join(f"{sign} {meaning}" for sign, meaning in meanings.items() if sign in used)


def luck_covered(covers: Iterable[Any]) -> str:
    """Say whose luck some intervals count, from their column `covers`. Empty if there are none."""
    kinds = {kind for kind in covers if pd.notna(kind)}
    if SEEDS_ALONE not in kinds:
        return "95% intervals count the luck of seeds and of rows." if kinds else ""
    return f"{'Some of the ' if len(kinds) > 1 else ''}95% intervals cover seeds alone."


def to_settle(row: Any) -> str:
    """Say what an open verdict needs, as in "about 12 seeds"."""
    if row.verdict == TOO_FEW_ROWS:
        return f"about {row.rows_factor} times the {row.split} rows, on {row.seeds_needed} seeds"
    if pd.isna(row.low):  # Nothing is known of the spread yet.
        return f"at least {row.seeds_needed} seeds"
    is_known = row.seeds_needed < MOST_SEEDS
    return f"about {row.seeds_needed} seeds" if is_known else f"over {MOST_SEEDS:,} seeds"


def support(row: Any) -> str:
    """Say how many seeds and orders a contrast rests on, and on which split."""
    orders = len(row.orders.split()) if row.pairs > row.seeds else 1
    on_orders = f" and {count(orders, 'order')}" if orders > 1 else ""
    return f"{count(row.seeds, 'seed')}{on_orders} on {row.split}"
