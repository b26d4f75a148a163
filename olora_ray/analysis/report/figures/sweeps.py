"""Forgetting, learning and average accuracy against the value of a swept setting."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter, one_split
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREY, panels
from olora_ray.analysis.tables.contrasts import ALL_ORDERS
from olora_ray.analysis.tables.names import readable_form


def sweeps(chapter: Chapter) -> Iterator[tuple[str, Figure]]:
    """A figure for each, with its name."""
    if (points := one_split(chapter.frames["sweeps"], ["study", "sweep"])).empty:
        return
    headline = chapter.headline[["study", "label"]].rename(columns={"label": "sweep"})
    places = headline.drop_duplicates().reset_index(names="place")
    points = points.merge(places, how="left").sort_values("place", kind="stable")
    trends = chapter.frames["trends"]
    for (study, sweep), own in points.groupby(["study", "sweep"], sort=False):
        found = trends[(trends.study == study) & (trends.sweep == sweep)]
        found = found[found.split == own.split.iloc[0]]
        pooled = found[found.task_order == ALL_ORDERS]
        name = readable_form(str(sweep))
        yield f"{name}, in “{study}”", _sweep(own, found if pooled.empty else pooled, name)


def _sweep(points: pd.DataFrame, trends: pd.DataFrame, name: str) -> Figure:
    metrics = [metric for metric in wording.METRIC_NAMES if points[metric].notna().any()]
    metrics = [m for m in metrics if m != "backward_transfer" or "forgetting" not in metrics]
    values = np.unique(points.value)
    points = points.assign(place=np.searchsorted(values, points.value))
    several = points.task_order.nunique() > 1
    figure, axes = panels(1, len(metrics), 2.7)
    for panel, metric in zip(axes.flat, metrics, strict=True):
        lines = points.pivot_table(metric, "place", ["task_order", "seed"])
        one = "one order and seed" if several else "one seed"
        panel.plot(lines, "o-", color=GREY, lw=0.6, ms=2.5, label=[one] * lines.shape[1])
        # A mean over seeds that lack some values would bend where a seed drops out.
        if (whole := lines.dropna(axis=1)).shape[1] > 1:
            panel.plot(whole.mean(axis=1), "o-", color=BLUE, lw=1.8, label="mean")
        step = -(-len(values) // 6)
        panel.set_xticks(range(0, len(values), step), [f"{value:g}" for value in values[::step]])
        if sum(len(f"{value:g}") + 1 for value in values[::step]) > 24:
            panel.tick_params(axis="x", labelrotation=90)
        panel.set(xlabel=style.wrapped(name, 26), ylabel=wording.METRIC_NAMES[metric])
        panel.grid(axis="y", linewidth=0.4, color="0.92")
        for row in trends[trends.metric == metric].itertuples():
            panel.set_title(f"trend {wording.figure(row)}\n{row.verdict}", size=7.5)
    axes[0, 0].set_ylabel(f"{wording.METRIC_NAMES[metrics[0]]} ({points.split.iloc[0]})")
    style.legend(figure, *axes.flat)
    return figure
