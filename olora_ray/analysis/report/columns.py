"""Round and word the columns of a frame, for a table that people read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from olora_ray.analysis.tables.names import readable, readable_form, title_of

MISSING = "–"
BY_CHANCE = "About one interval in twenty excludes 0 by chance. The verdicts allow for that."
"""A note for tables of many intervals."""

_SPELLING: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(["schedule", "label", "against"], readable),
    **dict.fromkeys(["constraint", "against_constraint", "form", "sweep"], readable_form),
    **dict.fromkeys(
        ["task_order", "found_on", "replayed_on"], lambda name: name.replace(",", ", ")
    ),
    "method": title_of,
}
_HEADINGS = {"task_order": "order", "schedule": "arm"}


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
    """Return the columns of an estimate: its value, interval and verdict, and what they rest on."""
    ends = zip(rounded(rows.low, style), rounded(rows.high, style), strict=True)
    columns = {
        value: rounded(rows[value], style),
        "95% interval": [MISSING if low == MISSING else f"{low} to {high}" for low, high in ends],
        "verdict": list(rows.verdict),
        "corrected p": rounded(rows.p, ".2g"),
        "seeds": rounded(rows.seeds, "d"),
        "interval covers": list(rows.covers.fillna(MISSING)),
    }
    if "mixed_hardware" in rows and rows.mixed_hardware.any():
        columns["pairs across hardware"] = rounded(rows.mixed_hardware, "d")
    return columns


def text_table(
    rows: pd.DataFrame,
    names: Sequence[str],
    numbers: dict[str, list[str]],
    details: Sequence[str] = (),
) -> pd.DataFrame:
    """Build a table of text, with its results before its descriptions.

    Args:
        names: the columns of `rows` that tell them apart. All but the first of them go to the end
            if they are the same in every row.
        numbers: the results, by heading, already rounded.
        details: the columns of `rows` that follow the results. An empty one is dropped.
    """
    telling = [name for name in names if name == names[0] or rows[name].nunique(dropna=False) > 1]
    rest = [name for name in (*names, *details) if name not in telling]
    return pd.DataFrame(_texts(rows, telling) | numbers | _texts(rows, rest))


def _texts(rows: pd.DataFrame, names: Sequence[str]) -> dict[str, list[str]]:
    columns = {
        _HEADINGS.get(name, words(name)): [
            "" if pd.isna(value) else _SPELLING.get(name, str)(value) for value in rows[name]
        ]
        for name in names
    }
    return {heading: texts for heading, texts in columns.items() if any(texts)}
