"""Figures of what went on inside the featured runs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order
from olora_ray.analysis.report.featured import FeaturedOrder
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import panels
from olora_ray.analysis.tables.diagnostics import hidden_drift

_TERMS = {
    "cross_entropy": "cross-entropy",
    "orthogonality": "orthogonality\n(unweighted)",
    "size": "size\n(unweighted)",
}


def _is_asked_for(chapter: Chapter) -> bool:
    """Tell whether the user named the arms to look into."""
    return bool(chapter.chosen)


@registry.figure(
    "loss-terms",
    title="The three loss terms, {}",
    caption="Every optimizer step of one seed. Each task is given the same width.",
    section=registry.INSIDE,
    place=1,
    on_page=_is_asked_for,
    for_each=each_order,
)
def loss_terms(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    stages = chapter.results.stages
    runs = [stages[stages.run_id == arm.run_ids[0]] for arm in order.arms]
    steps = chapter.results.details("steps", pd.concat(runs))
    if steps.empty:
        return None
    figure, axes = panels(len(_TERMS), 1, style.with_room_for_names(4.4, order.tasks), sharex=True)
    for arm, run in zip(order.arms, runs, strict=True):
        rows = run[["stage_id", "position"]].merge(steps).sort_values(["position", "step"])
        # Each task gets the same width, since some have 4 steps and some 200.
        x = rows.position - 0.5 + (rows.step - 0.5) / rows.groupby("position").step.transform("max")
        breaks = np.flatnonzero(np.diff(rows.position)) + 1
        for panel, term in zip(axes.flat, _TERMS, strict=True):
            line = [np.insert(np.asarray(v, dtype=float), breaks, np.nan) for v in (x, rows[term])]
            marker = "." if len(rows) < 4 * len(run) else ""
            look = style.line_of(chapter, arm.name) | {"linestyle": "-"}
            panel.plot(*line, lw=0.9, marker=marker, **look)
    for panel, name in zip(axes.flat, _TERMS.values(), strict=True):
        panel.set_ylabel(name)
        edges = np.arange(1.5, len(order.tasks))
        panel.vlines(
            edges, 0, 1, transform=panel.get_xaxis_transform(), color="0.9", lw=0.5, zorder=0
        )
        panel.set_xlim(0.5, len(order.tasks) + 0.5)
    style.task_ticks(axes[-1, 0], order.tasks)
    figure.align_ylabels()
    style.legend(figure, axes[0, 0])
    return figure


@registry.figure(
    "loss-change",
    title="Per-example change in loss, {}",
    caption="One seed, on the old tasks that were scored before and after the stage. Mass to the "
    "right of 0 is forgetting. The end bins hold the outer 1%.",
    section=registry.INSIDE,
    place=2,
    on_page=_is_asked_for,
    for_each=each_order,
)
def loss_histogram(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    changes = chapter.diagnostics(order)["loss_changes"]
    changes = changes[np.isfinite(changes.change)]
    if changes.empty:
        return None
    figure, axes = panels(1, 1, 3.0)
    panel = axes[0, 0]
    low, high = np.quantile(changes.change, [0.005, 0.995])
    bins = int(np.clip(np.sqrt(len(changes) / len(order.arms)), 10, 60))
    edges = np.histogram_bin_edges([low, high], bins)
    for arm in order.arms:
        values = changes.change[changes.run_id == arm.run_ids[0]]
        if not values.empty:
            shares = 100 * np.histogram(values.clip(low, high), edges)[0] / len(values)
            look = style.line_of(chapter, arm.name)
            panel.stairs(shares, edges, fill=True, color=look["color"], alpha=0.2)
            look["label"] += f": mean {values.mean():+z.2f}"
            panel.stairs(shares, edges, **look)
    panel.axvline(0, color="black", linewidth=0.6)
    task = style.task_name(order.tasks[changes.position.iloc[0] - 1])
    panel.set(xlabel=f"change in loss on old tasks after learning {task}", ylabel="% of examples")
    style.legend(figure, panel)
    return figure


@registry.figure(
    "drift",
    title="Hidden-state drift by layer, {}",
    caption="‖h − h_parent‖ / ‖h_parent‖ on old tasks' rows, one seed.",
    section=registry.INSIDE,
    place=3,
    on_page=lambda chapter: bool(chapter.results.runs.drift.eq(True).any()),
    for_each=each_order,
)
def drift(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    run_ids = [arm.run_ids[0] for arm in order.arms]
    rows = hidden_drift(chapter.results, run_ids, chapter.position)
    if (rows := rows[rows.split == order.split]).empty:
        return None
    stacks = sorted(set(rows["stack"]), reverse=True)
    figure, axes = panels(1, len(stacks), 2.7, sharey=True)
    for panel, stack in zip(axes.flat, stacks, strict=True):
        for arm in order.arms:
            own = rows[(rows["stack"] == stack) & (rows.run_id == arm.run_ids[0])]
            if not own.empty:
                by_layer = own.groupby("layer").drift.mean()
                panel.plot(by_layer, marker="o", **style.line_of(chapter, arm.name))
        panel.set(title=stack, xlabel="layer")
        style.whole_numbers(panel)
    task = style.task_name(order.tasks[rows.position.iloc[0] - 1])
    axes[0, 0].set(ylabel=f"relative change after\n{task}", ylim=(0, None))
    style.legend(figure, *axes.flat)
    return figure
