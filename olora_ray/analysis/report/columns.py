"""Round and word the columns of a frame, for a table that people read."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from olora_ray.analysis.tables.names import readable, readable_form, title_of
from olora_ray.methods import forms

MISSING = "–"
BY_CHANCE = "About one interval in twenty excludes 0 by chance. The verdicts allow for that."
"""A note for tables of many intervals."""

_SPELLING: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(["schedule", "label", "against"], readable),
    **dict.fromkeys(["constraint", "against_constraint", "form", "sweep"], readable_form),
}


def words(name: str) -> str:
    """Turn the name of a column into its heading."""
    return name.replace("_", " ")


def rounded(values: Iterable[float], style: str = "z.2f") -> list[str]:
    return [MISSING if pd.isna(value) else format(value, style) for value in values]


def with_spread(rows: pd.DataFrame, metric: str) -> list[str]:
    """Write a metric as its mean ± its standard deviation, where it has one."""
    pairs = zip(rounded(rows[metric]), rounded(rows[f"{metric}_std"]), strict=True)
    return [mean if spread == MISSING else f"{mean} ± {spread}" for mean, spread in pairs]


def interval_columns(rows: pd.DataFrame, value: str, style: str = "+z.1f") -> dict[str, list[str]]:
    """Return the columns of an estimate: its value, interval, seeds, p and verdict."""
    ends = zip(rounded(rows.low, style), rounded(rows.high, style), strict=True)
    return {
        value: rounded(rows[value], style),
        "95% interval": [MISSING if low == MISSING else f"{low} to {high}" for low, high in ends],
        "seeds": rounded(rows.seeds, "d"),
        "corrected p": rounded(rows.p, ".2g"),
        "verdict": list(rows.verdict),
    }


def text_table(rows: pd.DataFrame, texts: list[str], numbers: dict[str, list[str]]) -> pd.DataFrame:
    """Build a table of text.

    Args:
        texts: the columns of `rows` that come first. Any that is empty in all rows is dropped.
        numbers: the columns that follow, by heading, already rounded.
    """
    columns = {
        "order" if name == "task_order" else words(name): [
            "" if pd.isna(value) else _SPELLING.get(name, str)(value) for value in rows[name]
        ]
        for name in texts
    }
    return pd.DataFrame({name: text for name, text in columns.items() if any(text)} | numbers)


def with_method(rows: pd.DataFrame) -> "pd.Series[str]":
    """Put the method's title before each schedule, unless that would only repeat it."""
    titles = rows.method.map(title_of)
    names = (titles + ": " + rows.schedule).str.removeprefix(": ")
    if "constraint" in rows:  # Under another constraint, only the stack of adapters is O-LoRA's.
        names = names.mask(
            ~rows.constraint.isin(["", forms.DEFAULT, forms.UNCONSTRAINED]), rows.schedule
        )
    return names.mask(rows.schedule == titles, titles)
