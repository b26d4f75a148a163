"""Figures about a study as a whole: what it tried, what carried over and what it cost."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.featured import Stream, best_trials
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREEN, GREY, ORANGE, panels
from olora_ray.analysis.stats.siblings import comparable_outcomes
from olora_ray.analysis.tables.names import order_name
from olora_ray.domain.labels import Label


def tree(chapter: Chapter, stream: Stream) -> Figure | None:
    results = chapter.results
    runs = results.metrics
    runs = runs[(runs.study == stream.study) & (runs.task_order == stream.order) & runs.searched]
    best = runs[best_trials(runs)]
    if best.empty or len(runs) < 2 or chapter.chosen:
        return None
    whole, sampled = (
        _gaps(rows[rows.run_id.isin(runs.run_id)], best.run_id.iloc[0])
        for rows in (results.outcomes, comparable_outcomes(results))
    )
    stages = pd.concat([whole, sampled[sampled.label == Label.CANDIDATE]])
    stages = stages.drop_duplicates(["run_id", "position"])
    level = whole.position[whole.run_id == best.run_id.iloc[0]]
    if stages.empty:  # A method that learns all tasks at once has no tree.
        return None
    nodes = stages.drop_duplicates("stage_id").set_index("stage_id")
    nodes["start"] = nodes.parent_id.map(nodes.gap).mask(nodes.position == 1, 0.0)
    finished = nodes.index.isin(stages.stage_id[stages.status == "complete"])
    figure, axes = panels(1, 1, style.with_room_for_names(3.5, stream.tasks))
    panel = axes[0, 0]
    faint = min(1.0, max(0.12, 12 * len(stream.tasks) / len(nodes)))
    for rows, colour, label in [
        (nodes[finished], GREY, "finished trials"),
        (nodes[~finished], GREEN, "pruned"),
    ]:
        if not rows.empty:
            ends = np.column_stack([rows.position - 1, rows.start, rows.position, rows.gap])
            lines = LineCollection(
                list(ends.reshape(-1, 2, 2)), colors=colour, lw=0.7, alpha=faint, label=label
            )
            panel.add_collection(lines, autolim=True).set_rasterized(len(rows) > 3000)
    leaves = nodes[~finished & ~nodes.index.isin(nodes.parent_id)]
    panel.scatter(leaves.position, leaves.gap, 12, GREEN, marker="x", linewidths=0.7, alpha=faint)
    baseline = stages[stages.role == "baseline"].drop_duplicates("position")
    if not baseline.empty:
        panel.plot(
            [0, *baseline.position], [0, *baseline.gap], "--", color=ORANGE, label="published"
        )
    name = "winner" if best.won.any() else "best so far"
    panel.plot([0, *level], np.zeros(len(level) + 1), "o-", color=BLUE, lw=1.8, label=name)
    style.task_ticks(panel, ["untrained", *stream.tasks], start=0)
    panel.set_ylabel(f"validation accuracy on tasks seen,\nminus that of the {name}")
    style.legend(figure, panel)
    return figure


def _gaps(stages: pd.DataFrame, best: str) -> pd.DataFrame:
    """With each one's `gap`: its accuracy on the tasks seen, minus that of the `best` run."""
    stages = stages[stages.split == "validation"]
    old = stages.old.where(stages.old_tasks > 0, 0)
    seen = (old * stages.old_tasks + stages.new) / (stages.old_tasks + 1)
    path = stages.run_id == best
    level = pd.Series(seen[path].to_numpy(), stages.position[path])
    return stages.assign(gap=seen - stages.position.map(level)).dropna(subset="gap")


def transfer(chapter: Chapter) -> Figure | None:
    rows = chapter.frames["transfer"]
    if rows.empty:
        return None
    studies = chapter.results.runs.study
    rows = rows[rows.study == studies[studies.isin(rows.study)].iloc[-1]]
    rows = rows[rows.split == rows.split.min()]
    table = rows.pivot(index="found_on", columns="task_order", values="average_accuracy")
    figure, axes = panels(1, 1, 2.6, 4.2)
    names = [[order_name(order) for order in orders] for orders in (table.index, table.columns)]
    # A scale fitted to the values would paint a tenth of a point as a large difference.
    low, high = rows.average_accuracy.min() - 3, rows.average_accuracy.max() + 3
    mesh = style.heat_map(
        axes[0, 0], table.to_numpy(), names[0], names[1], ".1f", cmap="Blues", vmin=low, vmax=high
    )
    axes[0, 0].set(xlabel="replayed on", ylabel="schedule found on")
    style.colour_bar(figure, mesh, axes, f"average {rows.split.iloc[0]} accuracy")
    return figure


def compute(chapter: Chapter) -> Figure | None:
    rows = chapter.frames["compute"].tail(12)
    parts = {
        "train_seconds": ("training", {"color": BLUE}),
        "eval_seconds": ("scoring", {"color": ORANGE}),
        "seconds_saved": ("saved by reusing stages", {"color": "0.85"}),
    }
    longest = rows[list(parts)].sum(axis=1).max()
    if not longest > 0:
        return None
    unit, seconds = (
        ("hours", 3600)
        if longest > 10_800
        else ("minutes", 60)
        if longest > 180
        else ("seconds", 1)
    )
    figure, axes = panels(1, 1, 1.15 + 0.34 * len(rows))
    panel, left = axes[0, 0], np.zeros(len(rows))
    for column, (label, look) in parts.items():
        lengths = rows[column].to_numpy() / seconds
        panel.barh(range(len(rows)), lengths, 0.6, left, label=label, facecolor=look["color"])
        left = left + lengths
    panel.set_yticks(range(len(rows)), [style.wrapped(study, 36) for study in rows.study])
    panel.set(xlabel=unit, ylim=(len(rows) - 0.4, -0.6))
    style.legend(figure, panel)
    return figure
