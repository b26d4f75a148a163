"""Figures that follow an order's featured runs from task to task."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.featured import Stream, best_trials
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import ARM_STYLES, panels
from olora_ray.analysis.tables.effects import SETTINGS

_TERMS = {
    "cross_entropy": "cross-entropy",
    "orthogonality": "orthogonality\n(unweighted)",
    "size": "size\n(unweighted)",
}
_ALSO_SCHEDULED = ["learning_rate", "epochs", "batch_size", "dropout", "lora_dropout"]


def matrix(_: Chapter, stream: Stream) -> Figure:
    count = len(stream.arms)
    height = style.with_room_for_names(3.9 if len(stream.tasks) > 5 else 2.7, stream.tasks)
    width, lines = style.WIDTH if count > 1 else height + 1.2, -(-count // 2)
    figure, axes = panels(lines, min(count, 2), lines * height, width, sharey=True)
    for panel in axes.flat[count:]:
        panel.set_visible(False)
    for panel, arm in zip(axes.flat, stream.arms, strict=False):
        first = 1 if np.isnan(stream.arms[0].matrix[0]).all() else 0
        rows = ["untrained", *stream.tasks][first:]
        mesh = style.heat_map(
            panel, arm.matrix[first:], rows, stream.tasks, cmap="viridis", vmin=0, vmax=100
        )
        panel.set(title=style.wrapped(arm.name, 32), xlabel="scored on")
    axes[0, 0].set_ylabel("after learning")
    style.colour_bar(figure, mesh, axes, f"{stream.split} accuracy")
    return figure


def curves(_: Chapter, stream: Stream) -> Figure | None:
    tasks = stream.tasks[:30]
    if len(tasks) < 2:
        return None
    columns = min(len(tasks), 5)
    rows = -(-len(tasks) // columns)
    figure, axes = panels(rows, columns, 1.1 + 1.15 * rows, sharex=True, sharey=True)
    for index, (panel, task) in enumerate(zip(axes.flat, tasks, strict=False)):
        for arm, look in zip(stream.arms, ARM_STYLES, strict=False):
            accuracy = arm.matrix[:, index]
            positions = np.flatnonzero(~np.isnan(accuracy))
            positions = positions[positions > index]
            label = style.wrapped(arm.name)
            panel.plot(positions, accuracy[positions], marker="o", ms=2, label=label, **look)
            seeds = arm.seeds[:, positions, index]
            band = {"color": look["color"], "alpha": 0.18, "linewidth": 0}
            panel.fill_between(positions, seeds.min(axis=0), seeds.max(axis=0), **band)
        panel.set_title(style.wrapped(f"{index + 1}. {style.task_name(task)}", 15), pad=3)
        panel.grid(axis="y", linewidth=0.4, color="0.9")
    for panel in axes.flat[len(tasks) :]:
        panel.set_visible(False)
    lowest = min(np.nanmin(arm.seeds[:, 1:], initial=50) for arm in stream.arms)
    ticks = np.linspace(0 if lowest < 40 else 40, 100, 3 if lowest < 40 else 4)
    axes[0, 0].set(ylim=(ticks[0] - 4, 104), yticks=ticks, xlim=(0.5, len(stream.tasks) + 0.5))
    style.whole_numbers(axes[0, 0], 4)
    axes[rows // 2, 0].set_ylabel(f"{stream.split} accuracy")
    axes[-1, min(columns // 2, (len(tasks) - 1) % columns)].set_xlabel("tasks learned")
    style.legend(figure, axes[0, 0])
    return figure


def schedule(chapter: Chapter, stream: Stream) -> Figure | None:
    scored = chapter.results.metrics
    study = scored[(scored.study == stream.study) & (scored.task_order == stream.order)]
    found, published = study[best_trials(study)], study[study.role == "baseline"]
    if found.empty or chapter.chosen:
        return None
    shown = {"found" if found.won.any() else "best so far": found.iloc[0]}
    shown |= {"published": published.iloc[0]} if len(published) else {}
    # A setting that the method does not have has no values.
    names = [name for name in ("lambda1", "lambda2") if _listed(found.iloc[0][name])] + [
        name
        for name in ("rank", *_ALSO_SCHEDULED)
        if len({value for run in shown.values() for value in _listed(run[name])}) > 1
    ]
    if not names:
        return None
    height = style.with_room_for_names(1.1 + 1.15 * len(names), stream.tasks)
    figure, axes = panels(len(names), 1, height, sharex=True)
    stages, positions = chapter.results.stages, np.arange(1, len(stream.tasks) + 1)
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
        panel.set_ylabel(SETTINGS.get(name, name.replace("_", " ")))
        panel.grid(axis="y", linewidth=0.4, color="0.9")
    style.task_ticks(axes[-1, 0], stream.tasks)
    style.legend(figure, axes[0, 0])
    return figure


def loss_terms(chapter: Chapter, stream: Stream) -> Figure | None:
    stages = chapter.results.stages
    runs = [stages[stages.run_id == arm.run_ids[0]] for arm in stream.arms]
    steps = chapter.results.details("steps", pd.concat(runs))
    if steps.empty:
        return None
    figure, axes = panels(len(_TERMS), 1, style.with_room_for_names(4.4, stream.tasks), sharex=True)
    for arm, run, look in zip(stream.arms, runs, ARM_STYLES, strict=False):
        rows = run[["stage_id", "position"]].merge(steps).sort_values(["position", "step"])
        # Each task gets the same width, since some have 4 steps and some 200.
        x = rows.position - 0.5 + (rows.step - 0.5) / rows.groupby("position").step.transform("max")
        breaks = np.flatnonzero(np.diff(rows.position)) + 1
        for panel, term in zip(axes.flat, _TERMS, strict=True):
            line = [np.insert(np.asarray(v, dtype=float), breaks, np.nan) for v in (x, rows[term])]
            marker = "." if len(rows) < 4 * len(run) else ""
            panel.plot(
                *line,
                color=look["color"],
                zorder=look["zorder"],
                lw=0.9,
                marker=marker,
                label=style.wrapped(arm.name),
            )
    for panel, name in zip(axes.flat, _TERMS.values(), strict=True):
        panel.set_ylabel(name)
        edges = np.arange(1.5, len(stream.tasks))
        panel.vlines(
            edges, 0, 1, transform=panel.get_xaxis_transform(), color="0.9", lw=0.5, zorder=0
        )
        panel.set_xlim(0.5, len(stream.tasks) + 0.5)
    style.task_ticks(axes[-1, 0], stream.tasks)
    figure.align_ylabels()
    style.legend(figure, axes[0, 0])
    return figure


def loss_histogram(chapter: Chapter, stream: Stream) -> Figure | None:
    changes = chapter.diagnostics(stream)["loss_changes"]
    changes = changes[np.isfinite(changes.change)]
    if changes.empty:
        return None
    figure, axes = panels(1, 1, 2.8)
    panel = axes[0, 0]
    low, high = np.quantile(changes.change, [0.005, 0.995])
    bins = int(np.clip(np.sqrt(len(changes) / len(stream.arms)), 10, 60))
    edges = np.histogram_bin_edges([low, high], bins)
    for arm, look in zip(stream.arms, ARM_STYLES, strict=False):
        values = changes.change[changes.run_id == arm.run_ids[0]]
        if not values.empty:
            shares = 100 * np.histogram(values.clip(low, high), edges)[0] / len(values)
            panel.stairs(shares, edges, fill=True, color=look["color"], alpha=0.2)
            label = f"{style.wrapped(arm.name, 30)} (mean {values.mean():+z.2f})"
            panel.stairs(shares, edges, label=label, **look)
    panel.axvline(0, color="black", linewidth=0.6)
    task = style.task_name(stream.tasks[changes.position.iloc[0] - 1])
    panel.set(xlabel=f"change in loss on old tasks after learning {task}", ylabel="% of examples")
    style.legend(figure, panel)
    return figure


def drift(chapter: Chapter, stream: Stream) -> Figure | None:
    rows = chapter.diagnostics(stream)["hidden_drift"]
    if rows.empty:
        return None
    stacks = sorted(set(rows["stack"]), reverse=True)
    figure, axes = panels(1, len(stacks), 2.5, sharey=True)
    for panel, stack in zip(axes.flat, stacks, strict=True):
        for arm, look in zip(stream.arms, ARM_STYLES, strict=False):
            own = rows[(rows["stack"] == stack) & (rows.run_id == arm.run_ids[0])]
            if not own.empty:
                by_layer = own.groupby("layer").drift.mean()
                panel.plot(by_layer, marker="o", label=style.wrapped(arm.name), **look)
        panel.set(title=stack, xlabel="layer")
        style.whole_numbers(panel)
    task = style.task_name(stream.tasks[rows.position.iloc[0] - 1])
    axes[0, 0].set(ylabel=f"relative change after\n{task}", ylim=(0, None))
    style.legend(figure, *axes.flat)
    return figure


def _listed(values: np.ndarray | None) -> list[float]:
    return [] if values is None else list(values)
