"""Forgetting, learning and average accuracy against the value of a swept setting."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry, wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREY, panels
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.tables.contrasts import ALL_ORDERS
from olora_ray.analysis.tables.names import readable_form


def _each_sweep(chapter: Chapter) -> Iterator[registry.Subject]:
    """List the sweeps, each with its runs and its trends, in the sequence of the answer."""
    if (points := one_split(chapter.frames["sweeps"], ["study", "sweep"])).empty:
        return
    headline = chapter.headline[["study", "label"]].rename(columns={"label": "sweep"})
    places = headline.drop_duplicates().reset_index(names="place")
    points = points.merge(places, how="left").sort_values("place", kind="stable")
    trends = chapter.frames["trends"]
    for number, ((study, sweep), own) in enumerate(
        points.groupby(["study", "sweep"], sort=False), 1
    ):
        found = trends[(trends.study == study) & (trends.sweep == sweep)]
        found = found[found.split == own.split.iloc[0]]
        pooled = found[found.task_order == ALL_ORDERS]
        title = f"{readable_form(str(sweep))}, in “{study}”"
        yield registry.Subject(str(number), title, (own, found if pooled.empty else pooled))


@registry.figure(
    "sweep",
    title="{}",
    caption="Values are spaced evenly. The trend is the change along a line through each seed.",
    section=registry.SWEEPS,
    place=1,
    for_each=_each_sweep,
    unfolded=2,
)
def along_a_sweep(_: Chapter, sweep: tuple[pd.DataFrame, pd.DataFrame]) -> Figure:
    points, trends = sweep
    name = readable_form(points.sweep.iloc[0])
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
            panel.set_title(f"trend {wording.with_interval(row)}\n{row.verdict}", size=7.5)
    axes[0, 0].set_ylabel(f"{wording.METRIC_NAMES[metrics[0]]} ({points.split.iloc[0]})")
    style.legend(figure, *axes.flat)
    return figure
