"""Figures of the featured runs' accuracy from task to task."""

import numpy as np
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order
from olora_ray.analysis.report.featured import FeaturedOrder
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels


def _has_whole_matrix(chapter: Chapter) -> bool:
    """Tell whether a matrix has more than the two scores a task that the table of tasks shows."""
    arms = (arm for order in chapter.featured_orders for arm in order.arms)
    return any(np.isfinite(arm.matrix[1:]).sum() >= 2 * arm.matrix.shape[1] for arm in arms)


@registry.figure(
    "matrix",
    title="Accuracy matrix, {}",
    caption="Read down a column to see a task being forgotten. Mean over seeds.",
    section=registry.TASKS,
    place=3,
    on_page=_has_whole_matrix,
    for_each=each_order,
)
def matrix(_: Chapter, order: FeaturedOrder) -> Figure:
    count = len(order.arms)
    height = style.with_room_for_names(3.9 if len(order.tasks) > 5 else 2.7, order.tasks)
    width, lines = style.WIDTH if count > 1 else height + 1.2, -(-count // 2)
    figure, axes = panels(lines, min(count, 2), 0.2 + lines * height, width, sharey=True)
    for panel in axes.flat[count:]:
        panel.set_visible(False)
    for panel, arm in zip(axes.flat, order.arms, strict=False):
        first = 1 if np.isnan(order.arms[0].matrix[0]).all() else 0
        rows = ["untrained", *order.tasks][first:]
        mesh = style.heat_map(
            panel, arm.matrix[first:], rows, order.tasks, cmap="viridis", vmin=0, vmax=100
        )
        panel.set(title=style.wrapped(arm.name, 32), xlabel="scored on")
    axes[0, 0].set_ylabel("after learning")
    style.colour_bar(figure, mesh, axes, f"{order.split} accuracy")
    return figure


@registry.figure(
    "curves",
    title="Each task after it was learned, {}",
    caption="A flat line is a task that was kept. Mean over seeds, with a band from the lowest "
    "to the highest.",
    section=registry.TASKS,
    place=2,
    for_each=each_order,
)
def curves(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    tasks = order.tasks[:30]
    if len(tasks) < 2:
        return None
    columns = min(len(tasks), 5)
    rows = -(-len(tasks) // columns)
    figure, axes = panels(rows, columns, 1.4 + 1.15 * rows, sharex=True, sharey=True)
    scores = chapter.results.scores
    scores = scores[scores.run_id.isin(order.run_ids) & (scores.split == order.split)]
    floors = scores.groupby("eval_task").most_common.mean().dropna()
    for index, (panel, task) in enumerate(zip(axes.flat, tasks, strict=False)):
        if task in floors:
            panel.axhline(floors[task], color=GREY, lw=0.8, ls=":", label="most common answer")
        for arm in order.arms:
            look = style.line_of(chapter, arm.name)
            accuracy = arm.matrix[:, index]
            positions = np.flatnonzero(~np.isnan(accuracy))
            positions = positions[positions > index]
            panel.plot(positions, accuracy[positions], marker="o", ms=2, **look)
            seeds = arm.by_seed[:, positions, index]
            band = {"color": look["color"], "alpha": 0.18, "linewidth": 0}
            panel.fill_between(positions, seeds.min(axis=0), seeds.max(axis=0), **band)
        panel.set_title(style.wrapped(f"{index + 1}. {style.task_name(task)}", 15), pad=3)
        panel.grid(axis="y", linewidth=0.4, color="0.9")
    for panel in axes.flat[len(tasks) :]:
        panel.set_visible(False)
    lowest = min(np.nanmin(arm.by_seed[:, 1:], initial=50) for arm in order.arms)
    lowest = min([lowest, *floors])
    ticks = np.linspace(0 if lowest < 40 else 40, 100, 3 if lowest < 40 else 4)
    axes[0, 0].set(ylim=(ticks[0] - 4, 104), yticks=ticks, xlim=(0.5, len(order.tasks) + 0.5))
    style.whole_numbers(axes[0, 0], 4)
    axes[rows // 2, 0].set_ylabel(f"{order.split} accuracy")
    axes[-1, min(columns // 2, (len(tasks) - 1) % columns)].set_xlabel("tasks learned")
    style.legend(figure, *axes.flat)
    return figure
