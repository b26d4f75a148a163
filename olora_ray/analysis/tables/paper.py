"""Means over seeds in the layout of the O-LoRA paper's table, beside its own figures."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables import published
from olora_ray.analysis.tables.summaries import ARM, summary
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.methods import METHODS, forms
from olora_ray.utils.errors import choose


def paper_table(results: Results, metric: str = "average_accuracy") -> pd.DataFrame:
    """Return a row for each method and schedule and a column for each order, as in the paper.

    The published rows, whose `source` is "paper", follow where runs had the paper's model and
    rows. `departures` then names whatever else each measured row did differently.
    """
    metric = choose(metric, METRICS, "metric", "paper_table")
    means = summary(results)
    rows = [_measured_row(group, metric) for _, group in means.groupby(ARM, sort=False)]
    present = {name for row in rows for name in row}
    if metric == "average_accuracy":
        for setup, group in means[means.comparable].groupby("setup"):
            shown = set(group.task_order) | present.intersection(published.BLOCKS)
            rows += [{"setup": setup, **row} for row in _published_rows(shown)]
    orders = [name for name in published.COLUMNS if name in present]
    orders += sorted(set(means.task_order) - set(orders))
    columns = [*ARM, "constraint", "caveat", "departures", "source", *orders]
    return pd.DataFrame(rows, columns=columns)


def _measured_row(means: pd.DataFrame, metric: str) -> dict[str, Any]:
    row = dict(zip(means.task_order, means[metric], strict=True))
    for mean, orders in published.BLOCKS.items():
        if all(order in row for order in orders):
            row[mean] = sum(row[order] for order in orders) / len(orders)
    departures = [one for text in means.departures if text for one in text.split(", ")]
    return {
        **row,
        **means.iloc[0][[*ARM, "caveat"]],
        "constraint": ", ".join(means.constraint.unique()),
        "departures": ", ".join(dict.fromkeys(departures)),
        "source": "measured",
    }


def _published_rows(shown: set[str]) -> Iterator[dict[str, Any]]:
    specs = {spec.title: spec for spec in METHODS.values() if not spec.plugin}
    for method, figures in published.AVERAGE_ACCURACY.items():
        by_order = zip(published.COLUMNS, figures, strict=True)
        yield {
            **{"method": method, "schedule": "", "split": "test", "source": "paper"},
            "constraint": forms.DEFAULT if "constraint" in specs[method].uses else "",
            "caveat": specs[method].caveat,
            "departures": "",
            **{order: figure for order, figure in by_order if order in shown},
        }
