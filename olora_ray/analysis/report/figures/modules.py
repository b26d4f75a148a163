"""Figures of how adapters, experts and stored rows were used."""

from collections.abc import Callable, Iterator

import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels
from olora_ray.analysis.report.selection import one_split
from olora_ray.utils.text import short

_PANEL = ["method", "schedule", "task_order"]
_MOST_PANELS = 6
_RESULTS = {
    "passed": {"marker": "o", "color": "black"},
    "failed": {"marker": "x", "color": GREY},
    "put back": {"marker": "s", "color": GREY},
    "kept anyway": {"marker": "D", "color": "black", "mfc": "white"},
}

_Panels = list[tuple[str, pd.DataFrame, list[str]]]
"""The title, the rows and the tasks of each panel."""


def _runs_with(measure: str) -> Callable[[Chapter], Iterator[registry.Subject]]:
    """Make the `for_each` of a figure that has a panel for each arm which records `measure`."""

    def subjects(chapter: Chapter) -> Iterator[registry.Subject]:
        rows, runs = chapter.named_frames["internals"], chapter.results.runs
        rows = one_split(rows[rows.measure == measure], _PANEL)
        orders = dict(zip(runs.task_order, runs.tasks, strict=True))
        several = rows.task_order.nunique() > 1
        groups = []
        for (_, arm, order), own in rows.groupby(_PANEL, sort=False):
            title = f"{arm}, order {short(order)}" if several else arm
            groups.append((style.wrapped(title, 34), own, list(orders[order])))
        if groups := groups[:_MOST_PANELS]:
            run_ids = [run_id for _, own, _ in groups for run_id in own.run_id.unique()]
            yield registry.Subject("", "", groups, run_ids)

    return subjects


@registry.figure(
    "fusion",
    title="Fusion weights",
    caption="The attention that each task gives each adapter. Mean over tokens, layers and seeds.",
    section=registry.MODULES,
    place=3,
    for_each=_runs_with("fusion weight"),
)
def fusion(_: Chapter, groups: _Panels) -> Figure | None:
    return _shares(groups, "adapter of")


@registry.figure(
    "routing",
    title="Routing",
    caption="The share of each task's rows that each adapter answered. Mean over seeds.",
    section=registry.MODULES,
    place=5,
    for_each=_runs_with("routed to"),
)
def routing(_: Chapter, groups: _Panels) -> Figure | None:
    return _shares(groups, "routed to the adapter of")


@registry.figure(
    "skills",
    title="Skills",
    caption="The weight of each task's adapter in each task's skill. Mean over seeds.",
    section=registry.MODULES,
    place=6,
    for_each=_runs_with("skill weight"),
)
def skills(_: Chapter, groups: _Panels) -> Figure | None:
    return _shares(groups, "adapter of")


@registry.figure(
    "retrieval",
    title="Retrieval",
    caption="Where each task's demonstrations, or the rows replayed with it, came from.",
    section=registry.MODULES,
    place=7,
    for_each=_runs_with("retrieved from"),
)
def retrieval(_: Chapter, groups: _Panels) -> Figure | None:
    return _shares(groups, "retrieved from")


def _shares(groups: _Panels, label: str) -> Figure | None:
    """Draw how each task's measure is shared among the tasks. `label` names the x-axis."""
    tables = {}
    for title, rows, tasks in groups:
        by_run = rows.groupby(["run_id", "eval_task", "of_task"]).value.mean()
        means = by_run.groupby(["eval_task", "of_task"]).sum().unstack() / rows.run_id.nunique()
        parts = [*means.columns.difference(tasks), *(t for t in tasks if t in means.columns)]
        tables[title] = means.reindex(index=[t for t in tasks if t in means.index], columns=parts)
    return _heat_maps(tables, label, "%")


@registry.figure(
    "experts",
    title="Expert load",
    caption="Mean routing weight, on one seed, in the layer where the tasks differ most.",
    section=registry.MODULES,
    place=4,
    for_each=_runs_with("expert load"),
)
def expert_load(_: Chapter, groups: _Panels) -> Figure | None:
    tables = {}
    for title, rows, tasks in groups:
        rows = rows[rows.run_id == rows.run_id.iloc[0]]
        if rows.part.nunique() > 1:
            spread = rows.groupby(["layer", "part"]).value.var(ddof=0).groupby("layer").sum()
            own = rows[rows.layer == spread.idxmax()].astype({"part": int})
            loads = own.pivot_table("value", "eval_task", "part").reindex(tasks)
            tables[f"{title}\n{spread.idxmax()}"] = loads
    return _heat_maps(tables, "expert", "% of the routing weight")


def _latest_curriculum(chapter: Chapter) -> Iterator[registry.Subject]:
    if len(rows := chapter.frames["curriculum"]):
        rows = rows[rows.study == rows.study.iloc[-1]]
        yield registry.Subject("", "", rows, [rows.run_id.iloc[0]])


@registry.figure(
    "curriculum",
    title="The curriculum",
    caption="Every attempt in turn, against the accuracy that passes the task's check.",
    section=registry.MODULES,
    place=8,
    for_each=_latest_curriculum,
)
def curriculum(_: Chapter, rows: pd.DataFrame) -> Figure:
    figure, axes = panels(1, 1, 2.8)
    panel = axes[0, 0]
    panel.hlines(rows.needed, rows.step - 0.4, rows.step + 0.4, "black", lw=0.8, label="needed")
    for result, own in rows.groupby("result", sort=False):
        panel.plot(own.step, own.accuracy, linestyle="", label=result, **_RESULTS[result])
    style.task_ticks(panel, list(rows.task))
    panel.set(ylabel="validation accuracy", ylim=(-4, 104))
    style.legend(figure, panel)
    return figure


def _heat_maps(tables: dict[str, pd.DataFrame], label: str, unit: str) -> Figure | None:
    if not tables:
        return None
    height, width = (max(table.shape[axis] for table in tables.values()) for axis in (0, 1))
    columns = 1 if width > 8 else min(len(tables), 2)
    rows = -(-len(tables) // columns)
    size = style.WIDTH if width > 8 or columns > 1 else 4
    figure, axes = panels(rows, columns, 0.3 + rows * (1.2 + 0.2 * min(max(height, 4), 15)), size)
    top = 100 * max(table.max(axis=None) for table in tables.values())
    for panel, (title, table) in zip(axes.flat, tables.items(), strict=False):
        names = list(table.index), list(map(str, table.columns))
        mesh = style.heat_map(panel, 100 * table.to_numpy(), *names, cmap="Blues", vmin=0, vmax=top)
        panel.set(title=title, xlabel=label)
    for panel in axes.flat[len(tables) :]:
        panel.set_visible(False)
    style.colour_bar(figure, mesh, axes, unit)
    return figure
