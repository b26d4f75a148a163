"""Word a contrast, in the same way for sentences, tables and figures."""

from typing import Any

import pandas as pd

from olora_ray.analysis.stats.intervals import HIGHER, LOWER, MOST_SEEDS, SAME, SMALL
from olora_ray.analysis.tables.names import readable, readable_form
from olora_ray.analysis.tables.sweeps import TREND
from olora_ray.domain.labels import Label

CONTRAST = ["study", "role", "label", "against"]
METRIC_NAMES = {
    "forgetting": "forgetting",
    "backward_transfer": "backward transfer",
    "learning_accuracy": "learning",
    "average_accuracy": "average accuracy",
}
"""The names of the metrics, in the sequence in which the answer states them."""
MARKS = "* a difference; = none above {margin:g} points; ? too few seeds to say."

_RIVALS: dict[str, str] = {
    Label.UNCONSTRAINED: "no constraint",
    Label.PUBLISHED: "the published schedule",
}


def metric_places(rows: pd.DataFrame) -> "pd.Series[int]":
    """Return the place of each row's metric in `METRIC_NAMES`, to sort by."""
    return rows.metric.map(list(METRIC_NAMES).index)


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "3 seeds"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(items: list[str], most: int = 4) -> str:
    """Join items as in "a, b and c". Past `most`, the rest are only counted."""
    items = items if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def in_brackets(text: str) -> str:
    return f" ({text})" if text else ""


def rival(label: str) -> str:
    """Name the schedule that another is compared against."""
    return _RIVALS.get(label, f"the {label}" if label.startswith("best ") else readable(label))


def names_of(rows: pd.DataFrame) -> "pd.Series[str]":
    """Name each contrast in a few words, with its study where that tells two apart."""
    names = pd.Series([_name(row) for row in rows.itertuples()], rows.index, "str")
    bases = rows.study[rows.against == Label.BASE].nunique()
    is_unclear = rows.study.groupby(names).transform("nunique") > 1
    is_unclear |= (rows.against == Label.BASE) & (bases > 1)
    return names.mask(is_unclear, names + " (" + rows.study + ")")


def _name(row: Any) -> str:
    if row.role == TREND:
        return f"{readable_form(row.label)} from {row.against}"
    return f"{readable(row.label)} vs {rival(row.against).removeprefix('the ')}"


def with_interval(row: Any, lead: str = "") -> str:
    """Write a difference as in "-6.7 (-18.1 to +4.8)". `lead` goes before the interval."""
    if pd.isna(row.low) or row.verdict == SAME:
        return f"{row.difference:+z.1f}"
    return f"{row.difference:+z.1f} ({lead}{row.low:+z.1f} to {row.high:+z.1f})"


def mark(verdict: str) -> str:
    """Return the sign that `MARKS` gives to a verdict."""
    if verdict in (HIGHER, LOWER):
        return "*"
    return "=" if verdict == SAME or verdict.startswith(SMALL) else "?"


def seeds_needed(row: Any) -> str:
    if pd.isna(row.low):  # Nothing is known of the spread yet.
        return f"at least {row.seeds_needed}"
    return f"about {row.seeds_needed}" if row.seeds_needed < MOST_SEEDS else f"over {MOST_SEEDS:,}"


def in_three_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Name the contrasts, and fit their metrics into three columns.

    If only some contrasts lack forgetting, their backward transfer is negated to take its column,
    and their names are marked with †.
    """
    rows = rows.assign(name=names_of(rows), stored_metric=rows.metric, sign=1.0)
    stands_in = (rows.metric == "backward_transfer") & (rows.metric == "forgetting").any()
    flipped = rows.assign(
        metric="forgetting", difference=-rows.difference, low=-rows.high, high=-rows.low, sign=-1.0
    )
    rows = pd.concat([rows[~stands_in], flipped[stands_in]]).loc[rows.index]
    is_marked = stands_in.groupby(rows["name"]).transform("any")
    return rows.assign(name=rows["name"].mask(is_marked, rows["name"] + " †"))


def support(row: Any) -> str:
    """Say how many seeds and orders a contrast rests on."""
    orders, seeds = row.orders.split(), count(row.seeds, "seed")
    if len(orders) == 1:
        return f"{seeds} on {row.split}"
    numbered = all(map(str.isdigit, orders))
    which = f"orders {listed(orders, 6)}" if numbered else count(len(orders), "order")
    return f"{row.pairs} pairs of an order and a seed on {row.split}, for {which} only"
