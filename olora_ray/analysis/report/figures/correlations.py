"""Figures of correlations with forgetting."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, has_forecast, whole_subject
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import panels
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.correlations import PREDICTORS, stage_drops, task_changes

_FEWEST_STAGES = 4


@registry.figure(
    "interference",
    title="Which task hurts which",
    caption="Red is accuracy lost. Mean over all stages of the study, whatever their settings.",
    section=registry.TASKS,
    place=4,
    for_each=whole_subject,
)
def interference(_: Chapter, results: Results) -> Figure | None:
    rows = one_split(task_changes(results), ["setup"])
    tasks = list(dict.fromkeys(task for tasks in results.runs.tasks for task in tasks))
    # Without scores along the way, only the last stage of an order has a change to show.
    if rows.position.nunique() < 2:
        return None
    table = rows.pivot_table("change", "task", "eval_task")
    table = table.loc[[t for t in tasks if t in table.index], [t for t in tasks if t in table]]
    height = style.with_room_for_names(4.4 if len(table) > 5 else 2.9, tasks)
    figure, axes = panels(1, 1, height, height + 1.3)
    reach = max(table.abs().max(axis=None), 1)
    mesh = style.heat_map(
        axes[0, 0],
        table.to_numpy(),
        list(table.index),
        list(table),
        cmap="RdBu",
        vmin=-reach,
        vmax=reach,
    )
    axes[0, 0].set(xlabel="old task", ylabel="task being learned")
    style.colour_bar(figure, mesh, axes, f"change in {rows.split.iloc[0]} accuracy")
    return figure


@registry.figure(
    "predictors",
    title="Overlap, update size and forgetting",
    caption="One point per stage, for the old tasks that were scored before and after it.",
    section=registry.CORRELATIONS,
    place=3,
    for_each=whole_subject,
    on_page=has_forecast,
)
def predictors(_: Chapter, results: Results) -> Figure | None:
    if (drops := stage_drops(results)).empty:
        return None
    drops = drops[drops.split == drops.split.mode().iloc[0]]
    # Without scores along the way, only the last stage has a loss to show, and on one old task.
    if len(drops) < _FEWEST_STAGES or drops.position.nunique() < 2:
        return None
    measured = {key: name for key, name in PREDICTORS.items() if drops[key].notna().any()}
    if not measured:
        return None
    figure, axes = panels(1, len(measured), 2.9, sharey=True)
    scale = Normalize(drops.position.min(), drops.position.max())
    for panel, (column, name) in zip(axes.flat, measured.items(), strict=True):
        dots = panel.scatter(
            drops[column], drops["drop"], 10, drops.position, norm=scale, alpha=0.75, linewidths=0
        )
        dots.set_rasterized(len(drops) > 2000)
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set_xlabel(name)
    axes[0, 0].set_ylabel(f"old-task {drops.split.iloc[0]} accuracy lost")
    ticks = np.unique(np.linspace(drops.position.min(), drops.position.max(), 5).round())
    style.colour_bar(figure, dots, axes, "position", ticks=ticks)
    return figure
