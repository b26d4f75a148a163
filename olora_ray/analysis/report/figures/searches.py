"""Figures of a search: what it found, what it tried, and what carried over to other orders."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order, whole_subject
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels
from olora_ray.analysis.report.studies import Search, Trials
from olora_ray.analysis.results import Results
from olora_ray.analysis.settings import NUMERIC, tied_to
from olora_ray.analysis.stats.siblings import sibling_outcomes
from olora_ray.analysis.tables.names import order_name, setting_name
from olora_ray.analysis.tables.searches import transfer as transfer_rows
from olora_ray.domain.labels import Label

_Found = tuple[Results, pd.DataFrame]
"""A search's results, and its winner on one order. The published schedule may follow the winner."""


def _each_winner(chapter: Chapter) -> Iterator[registry.Subject]:
    """List the orders on which the subject is a search with a winner or a leading trial."""
    study = chapter.subject.trials if isinstance(chapter.subject, Search) else chapter.subject
    if isinstance(study, Trials) and not chapter.chosen:
        runs = pd.concat([study.winners, study.runs[study.runs.role == "baseline"]])
        for subject in each_order(chapter):
            if subject.value.name in set(study.winners.task_order):
                own = runs[runs.task_order == subject.value.name].drop_duplicates("arm")
                yield subject._replace(value=(study.results, own), run_ids=list(own.run_id))


def _each_tree(chapter: Chapter) -> Iterator[registry.Subject]:
    for subject in _each_winner(chapter):
        runs = subject.value[0].runs
        yield subject._replace(run_ids=[*subject.run_ids, *runs.run_id[runs.searched]])


@registry.figure(
    "schedule",
    title="The schedule found, {}",
    caption="λ1 is left out where there is no earlier adapter to protect.",
    section=registry.EVIDENCE,
    place=5,
    for_each=_each_winner,
)
def schedule(chapter: Chapter, shown_runs: _Found) -> Figure | None:
    results, found = shown_runs
    shown, tasks = dict(found.set_index("arm").iterrows()), list(found.tasks.iloc[0])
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
    height = style.with_room_for_names(1.4 + 1.15 * len(names), tasks)
    figure, axes = panels(len(names), 1, height, sharex=True)
    stages, positions = results.stages, np.arange(1, len(tasks) + 1)
    idle_at_first = stages.strength[stages.run_id == found.run_id.iloc[0]].isna().any()
    for panel, name in zip(axes.flat, names, strict=True):
        for arm, run in shown.items():
            values = np.array(run[name], dtype=float)
            if name == "lambda1" and idle_at_first:
                values[0] = np.nan
            panel.stairs(
                values,
                np.append(positions, positions[-1] + 1) - 0.5,
                baseline=None,
                linewidth=1.5,
                **style.line_of(chapter, arm),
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
    style.task_ticks(axes[-1, 0], tasks)
    style.legend(figure, axes[0, 0])
    return figure


def _listed(values: np.ndarray | None) -> list[float]:
    return [] if values is None else list(values[pd.notna(values)])


@registry.figure(
    "tree",
    title="The search tree, {}",
    caption="Each line is a stage, drawn from its parent. A cross ends a branch that was pruned.",
    section=registry.EVIDENCE,
    place=6,
    for_each=_each_tree,
)
def tree(chapter: Chapter, shown_runs: _Found) -> Figure | None:
    results, found = shown_runs
    best, tasks = found.iloc[:1], list(found.tasks.iloc[0])
    runs = results.runs[
        (results.runs.task_order == best.task_order.iloc[0]) & results.runs.searched
    ]
    if len(runs) < 2 or len(tasks) < 2:
        return None
    whole, sampled = (
        _gaps(rows[rows.run_id.isin(runs.run_id)], best.run_id.iloc[0])
        for rows in (results.outcomes, sibling_outcomes(results))
    )
    stages = pd.concat([whole, sampled[sampled.label == Label.CANDIDATE]])
    stages = stages.drop_duplicates(["run_id", "position"])
    level = whole.position[whole.run_id == best.run_id.iloc[0]]
    if len(level) < len(tasks) / 2:  # Without scores along the way, there is no tree to draw.
        return None
    nodes = stages.drop_duplicates("stage_id").set_index("stage_id")
    nodes["start"] = nodes.parent_id.map(nodes.gap).mask(nodes.position == 1, 0.0)
    finished = nodes.index.isin(stages.stage_id[stages.status == "complete"])
    figure, axes = panels(1, 1, style.with_room_for_names(3.8, tasks))
    panel = axes[0, 0]
    faint = min(1.0, max(0.12, 12 * len(tasks) / len(nodes)))
    for rows, colour, label in [
        (nodes[finished], "0.4", "finished trials"),
        (nodes[~finished], "0.75", "pruned"),
    ]:
        if not rows.empty:
            ends = np.column_stack([rows.position - 1, rows.start, rows.position, rows.gap])
            lines = LineCollection(
                list(ends.reshape(-1, 2, 2)), colors=colour, lw=0.7, alpha=faint, label=label
            )
            panel.add_collection(lines, autolim=True).set_rasterized(len(rows) > 3000)
    leaves = nodes[~finished & ~nodes.index.isin(nodes.parent_id)]
    panel.scatter(leaves.position, leaves.gap, 12, GREY, marker="x", linewidths=0.7, alpha=faint)
    for run in found.iloc[1:].itertuples():
        path = whole[whole.run_id == run.run_id]
        if len(path):
            panel.plot([0, *path.position], [0, *path.gap], **style.line_of(chapter, run.arm))
    look = style.line_of(chapter, best.arm.iloc[0])
    panel.plot([0, *level], np.zeros(len(level) + 1), marker="o", lw=1.8, **look)
    style.task_ticks(panel, ["untrained", *tasks], start=0)
    panel.set_ylabel("validation accuracy on the tasks so far,\nminus that of the best trial")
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
    section=registry.EVIDENCE,
    place=10,
    for_each=whole_subject,
)
def transfer(_: Chapter, results: Results) -> Figure | None:
    if (rows := transfer_rows(results)).empty:
        return None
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
