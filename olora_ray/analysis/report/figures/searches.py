"""Figures of a search: what it tried, what it found, what carried over and what it cost."""

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order
from olora_ray.analysis.report.featured import FeaturedOrder, best_trials
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import ARM_STYLES, BLUE, GREEN, GREY, ORANGE, panels
from olora_ray.analysis.settings import NUMERIC, tied_to
from olora_ray.analysis.stats.siblings import sibling_outcomes
from olora_ray.analysis.tables.names import order_name, setting_name
from olora_ray.domain.labels import Label


@registry.figure(
    "schedule",
    title="The schedule found, {}",
    caption="λ1 is left out where there is no earlier adapter to protect.",
    section=registry.RESULTS,
    place=9,
    for_each=each_order,
)
def schedule(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    scored = chapter.results.metrics
    study = scored[(scored.study == order.study) & (scored.task_order == order.name)]
    found, published = study[best_trials(study)], study[study.role == "baseline"]
    if found.empty or chapter.chosen:
        return None
    shown = {"found" if found.won.any() else "best so far": found.iloc[0]}
    shown |= {"published": published.iloc[0]} if len(published) else {}
    # A setting that the method does not have has no values.
    weights = [name for name in ("lambda1", "lambda2") if _listed(found.iloc[0][name])]
    varying = [
        name
        for name in NUMERIC
        if len({value for run in shown.values() for value in _listed(run[name])}) > 1
    ]
    tied = [other for name in varying for other in tied_to(name)]
    names = weights + [name for name in varying if name not in (*weights, *tied)]
    if not names:
        return None
    height = style.with_room_for_names(1.1 + 1.15 * len(names), order.tasks)
    figure, axes = panels(len(names), 1, height, sharex=True)
    stages, positions = chapter.results.stages, np.arange(1, len(order.tasks) + 1)
    idle_at_first = stages.strength[stages.run_id.isin(found.run_id)].isna().any()
    for panel, name in zip(axes.flat, names, strict=True):
        for (label, run), look in zip(shown.items(), ARM_STYLES, strict=False):
            values = np.array(run[name], dtype=float)
            if name == "lambda1" and idle_at_first:
                values[0] = np.nan
            panel.stairs(
                values,
                np.append(positions, positions[-1] + 1) - 0.5,
                baseline=None,
                linewidth=1.5,
                label=label,
                **look,
            )
        positive = [value for run in shown.values() for value in run[name] if value > 0]
        if name.startswith("lambda") and positive:
            low, high = 10 ** np.floor(np.log10(min(positive))), max(positive)
            panel.set_yscale("symlog", linthresh=low, linscale=0.6)
            top = 10 ** np.ceil(np.log10(high))
            panel.set_ylim(-0.25 * low, 1.4 * top)
            panel.set_yticks([0, *np.geomspace(low, top, round(np.log10(top / low)) + 1)])
            panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            panel.yaxis.set_minor_formatter(NullFormatter())
        panel.set_ylabel(setting_name(name))
        panel.grid(axis="y", linewidth=0.4, color="0.9")
    style.task_ticks(axes[-1, 0], order.tasks)
    style.legend(figure, axes[0, 0])
    return figure


def _listed(values: np.ndarray | None) -> list[float]:
    return [] if values is None else list(values[pd.notna(values)])


@registry.figure(
    "tree",
    title="The search tree, {}",
    caption="Each line is a stage, drawn from its parent. A cross ends a branch that was pruned.",
    section=registry.SEARCH,
    place=1,
    for_each=each_order,
)
def tree(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    results = chapter.results
    runs = results.metrics
    runs = runs[(runs.study == order.study) & (runs.task_order == order.name) & runs.searched]
    best = runs[best_trials(runs)]
    if best.empty or len(runs) < 2 or chapter.chosen:
        return None
    whole, sampled = (
        _gaps(rows[rows.run_id.isin(runs.run_id)], best.run_id.iloc[0])
        for rows in (results.outcomes, sibling_outcomes(results))
    )
    stages = pd.concat([whole, sampled[sampled.label == Label.CANDIDATE]])
    stages = stages.drop_duplicates(["run_id", "position"])
    level = whole.position[whole.run_id == best.run_id.iloc[0]]
    if stages.empty:  # A method that learns all tasks at once has no tree.
        return None
    nodes = stages.drop_duplicates("stage_id").set_index("stage_id")
    nodes["start"] = nodes.parent_id.map(nodes.gap).mask(nodes.position == 1, 0.0)
    finished = nodes.index.isin(stages.stage_id[stages.status == "complete"])
    figure, axes = panels(1, 1, style.with_room_for_names(3.5, order.tasks))
    panel = axes[0, 0]
    faint = min(1.0, max(0.12, 12 * len(order.tasks) / len(nodes)))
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
    style.task_ticks(panel, ["untrained", *order.tasks], start=0)
    panel.set_ylabel(f"validation accuracy on tasks seen,\nminus that of the {name}")
    style.legend(figure, panel)
    return figure


def _gaps(stages: pd.DataFrame, best: str) -> pd.DataFrame:
    """Add each stage's `gap`: its accuracy on the tasks seen, minus that of the `best` run."""
    stages = stages[stages.split == "validation"]
    old = stages.old.where(stages.old_tasks > 0, 0)
    seen = (old * stages.old_tasks + stages.new) / (stages.old_tasks + 1)
    path = stages.run_id == best
    level = pd.Series(seen[path].to_numpy(), stages.position[path])
    return stages.assign(gap=seen - stages.position.map(level)).dropna(subset="gap")


@registry.figure(
    "transfer",
    title="Transfer across orders",
    caption="Compare within a column: the diagonal is each order's own winner.",
    section=registry.SEARCH,
    place=2,
)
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


@registry.figure(
    "compute",
    title="Compute spent and saved",
    caption="Summed over stages, so groups that ran side by side both count.",
    section=registry.SEARCH,
    place=4,
)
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
    units = {"hours": 3600, "minutes": 60}
    unit, seconds = next(((u, s) for u, s in units.items() if longest > 3 * s), ("seconds", 1))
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
