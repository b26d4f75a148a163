"""Forgetting, learning and average accuracy against the value of a swept setting."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry, wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.report.studies import ReportedStudy, Search
from olora_ray.analysis.report.wording import METRIC_NAMES
from olora_ray.analysis.tables.names import readable_form
from olora_ray.analysis.tables.sweeps import sweeps


def _each_sweep(chapter: Chapter) -> Iterator[registry.Subject]:
    """List the sweeps of each study. That which has the study's leading arm comes first."""
    keys = map(str, count(1))
    for number, study in enumerate(chapter.studies):
        if (points := one_split(sweeps(study.results), ["sweep"])).empty:
            continue
        points = points.join(study.names.arm, on="run_id")
        groups = [own for _, own in points.groupby("sweep")]
        for own in sorted(groups, key=lambda own: -own.arm[own.arm.isin(study.featured)].nunique()):
            title = f"Along {readable_form(own.sweep.iloc[0])} in study {study.name}"
            yield registry.Subject(next(keys), title, (study, own), list(own.run_id), number)


@registry.figure(
    "sweep",
    title="{}",
    caption="Values are spaced evenly.",
    section=registry.EVIDENCE,
    place=2.7,
    for_each=_each_sweep,
)
def along_a_sweep(chapter: Chapter, sweep: tuple[ReportedStudy, pd.DataFrame]) -> Figure:
    study, points = sweep
    split, name = points.split.iloc[0], points.sweep.iloc[0]
    trends = study.trends[(study.trends.sweep == name) & (study.trends.split == split)]
    # A search's trials are a study of their own, which may have scores that its confirmation lacks.
    shown = study.trials if isinstance(study, Search) and split != study.split else study
    if shown.forgetting_from != "forgetting" or points.forgetting.isna().any():
        points = points.assign(forgetting=-points.backward_transfer)
    metrics = [metric for metric in METRIC_NAMES if points[metric].notna().any()]
    values = np.unique(points.value)
    points = points.assign(place=np.searchsorted(values, points.value))
    arms = points.groupby("place").arm.last()
    one = "one order and seed" if points.task_order.nunique() > 1 else "one seed"
    figure, axes = panels(1, len(metrics), 2.9, min(style.WIDTH, 1.2 + 2.4 * len(metrics)))
    for panel, metric in zip(axes.flat, metrics, strict=True):
        lines = points.pivot_table(metric, "place", ["task_order", "seed"])
        panel.plot(lines, color=GREY, lw=0.6, label=[one] * lines.shape[1])
        # A mean over seeds that lack some values would bend where a seed drops out.
        whole = lines.dropna(axis=1)
        means = (whole if whole.shape[1] else lines).mean(axis=1)
        if whole.shape[1] > 1:
            panel.plot(means, color="0.25", lw=1.6, label="mean")
        for place, mean in means.items():
            panel.plot(place, mean, "o", ms=5, color=style.look(chapter, arms[place]).color)
        step = -(-len(values) // 6)
        panel.set_xticks(range(0, len(values), step), [f"{value:g}" for value in values[::step]])
        if sum(len(f"{value:g}") + 1 for value in values[::step]) > 24:
            panel.tick_params(axis="x", labelrotation=90)
        better = "← better" if metric == "forgetting" else "better →"
        panel.set_xlabel(style.wrapped(readable_form(name), 26))
        panel.set_ylabel(f"{METRIC_NAMES[metric]} ({better})")
        panel.grid(axis="y", linewidth=0.4, color="0.92")
        for row in trends[(trends.metric == metric) & trends.low.notna()].itertuples():
            panel.set_title(f"trend {wording.with_interval(row)}\n{row.verdict}", size=7.5)
    title = f"Points on {split}. {wording.luck_covered(trends.covers)}"
    style.legend(figure, *axes.flat, title=title.strip())
    return figure
