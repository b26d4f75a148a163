"""Figures of paired differences, and of what merely goes with forgetting."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter, headline_metrics, one_split
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREY, ORANGE, panels
from olora_ray.analysis.tables.contrasts import ALL_ORDERS
from olora_ray.analysis.tables.correlations import PREDICTORS, stage_drops
from olora_ray.analysis.tables.effects import OUTCOMES, SETTINGS, best_supported
from olora_ray.analysis.tables.names import readable_form

_MOST_ROWS = 40
_VERDICTS = {
    "*": ("o", True, "a difference"),
    "=": ("s", False, "none that matters"),
    "?": ("o", False, "too few seeds"),
}


def answer(chapter: Chapter) -> Figure | None:
    return _paired(chapter.headline, chapter.pairs)


def comparisons(chapter: Chapter) -> Figure | None:
    rows = one_split(chapter.frames["comparisons"], ["study", "label", "against"])
    if chapter.compared is not None or rows.empty:
        return None
    pooled = rows.task_order == ALL_ORDERS
    rows = rows[pooled | ~pooled.groupby([rows.study, rows.label, rows.against]).transform("any")]
    return _paired(headline_metrics(rows), chapter.pairs)


def _paired(rows: pd.DataFrame, pairs: pd.DataFrame) -> Figure | None:
    if rows.empty:
        return None
    rows = wording.in_three_columns(rows)
    keys = [*wording.CONTRAST, "split", "stored_metric", "task_order"]
    pairs = rows[[*keys, "name", "metric", "sign"]].merge(
        pairs.rename(columns={"metric": "stored_metric"})
    )
    pairs = pairs.assign(difference=pairs.difference * pairs.sign)
    return _forest(rows.assign(effect=rows.difference), "metric", wording.METRIC_NAMES, pairs)


def effects(chapter: Chapter) -> Figure | None:
    rows = one_split(chapter.frames["effects"], ["setting", "form", "source"])
    if rows.empty:
        return None
    forms = (" (" + rows.form.map(readable_form) + ")").where(rows.form != "olora", "")
    rows = rows.assign(name="higher " + rows.setting.map(SETTINGS) + forms + ", " + rows.source)
    return _forest(rows, "outcome", {name: f"accuracy on the {name}" for name in OUTCOMES.values()})


def effects_by(by: str, chapter: Chapter) -> Figure | None:
    effects = chapter.frames[f"effects_by_{by}"]
    shown = {}
    for setting, rows in effects.groupby("setting"):
        # Of the sources, those that reach the most positions or tasks say the most here.
        reach = rows.groupby(["form", "source", "split"])[by].transform("nunique")
        if reach.max() > 1:
            shown[setting] = best_supported(rows[reach == reach.max()])
    if not shown:
        return None
    present = set(pd.concat(shown.values())[by])
    tasks = _tasks_in_order(chapter)
    levels = sorted(present) if by == "position" else [task for task in tasks if task in present]
    height = 1.3 + 1.45 * len(shown)
    height = height if by == "position" else style.with_room_for_names(height, levels)
    figure, axes = panels(len(shown), 1, height, sharex=True)
    for panel, (setting, rows) in zip(axes.flat, shown.items(), strict=True):
        for outcome, colour, shift in zip(
            OUTCOMES.values(), (BLUE, ORANGE), (-0.12, 0.12), strict=True
        ):
            part = rows[rows.outcome == outcome]
            places = part[by].map(levels.index).to_numpy(dtype=float) + 1 + shift
            _points(panel, part, places, colour, upright=True)
            panel.plot([], [], "o", color=colour, label=outcome)
        panel.axhline(0, color="black", linewidth=0.6)
        first = rows.iloc[0]
        form = "" if first.form == "olora" else f", {readable_form(first.form)}"
        panel.set_title(
            f"higher {SETTINGS[setting]} ({first.source}, {first.split}{form})", loc="left"
        )
        panel.set_ylabel("points")
    if by == "position":
        style.task_ticks(axes[-1, 0], list(map(str, levels)))
    else:
        style.task_ticks(axes[-1, 0], levels)
    axes[-1, 0].set(
        xlabel="position" if by == "position" else "task being learned",
        xlim=(0.5, len(levels) + 0.5),
    )
    figure.align_ylabels()
    style.legend(figure, *axes.flat)
    return figure


def interference(chapter: Chapter) -> Figure | None:
    rows = one_split(chapter.frames["interference"], ["setup"])
    if len(rows) < 2:
        return None
    table = rows.pivot(index="task", columns="old_task", values="change")
    tasks = _tasks_in_order(chapter)
    table = table.loc[[t for t in tasks if t in table.index], [t for t in tasks if t in table]]
    height = style.with_room_for_names(4.2 if len(table) > 5 else 2.7, tasks)
    figure, axes = panels(1, 1, height, height + 1.3)
    reach = max(rows.change.abs().max(), 1)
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


def predictors(chapter: Chapter) -> Figure | None:
    if chapter.frames["predictors"].empty:
        return None
    drops = stage_drops(chapter.results)
    drops = drops[drops.split == drops.split.mode().iloc[0]]
    measured = {key: name for key, name in PREDICTORS.items() if drops[key].notna().any()}
    if not measured:
        return None
    figure, axes = panels(1, len(measured), 2.7, sharey=True)
    for panel, (column, name) in zip(axes.flat, measured.items(), strict=True):
        dots = panel.scatter(
            drops[column], drops["drop"], 10, drops.position, alpha=0.75, linewidths=0
        )
        dots.set_rasterized(len(drops) > 2000)
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set_xlabel(name)
    axes[0, 0].set_ylabel(f"old-task {drops.split.iloc[0]} accuracy lost")
    ticks = np.unique(np.linspace(drops.position.min(), drops.position.max(), 5).round())
    style.colour_bar(figure, dots, axes, "position", ticks=ticks)
    return figure


def _tasks_in_order(chapter: Chapter) -> list[str]:
    return list(dict.fromkeys(task for tasks in chapter.results.runs.tasks for task in tasks))


def _forest(
    rows: pd.DataFrame, column: str, titles: dict[str, str], pairs: pd.DataFrame | None = None
) -> Figure:
    titles = {key: title for key, title in titles.items() if key in set(rows[column])}
    names = list(rows["name"].unique())[:_MOST_ROWS]
    labels = [style.wrapped(name, 38) for name in names]
    lines = np.array([label.count("\n") + 1.9 for label in labels])
    places = dict(zip(names, lines.cumsum() - lines / 2, strict=True))
    figure, axes = panels(1, len(titles), 1.35 + 0.115 * lines.sum(), sharey=True)
    for panel, (key, title) in zip(axes.flat, titles.items(), strict=True):
        part = rows[(rows[column] == key) & rows["name"].isin(names)]
        panel.axvline(0, color="black", linewidth=0.6)
        if pairs is not None:
            own = pairs[(pairs[column] == key) & pairs["name"].isin(names)]
            look = {"color": GREY, "markeredgewidth": 0.7, "markersize": 7, "label": "one pair"}
            panel.plot(own.difference, own["name"].map(places), "|", **look)
        _points(panel, part, part["name"].map(places).to_numpy(), BLUE, upright=False)
        panel.set(title=title, xlabel="points")
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.grid(axis="y", linewidth=0.4, color="0.92")
        panel.tick_params(axis="y", length=0)
        panel.spines["left"].set_visible(False)
        panel.margins(x=0.1)
    axes[0, 0].set_yticks(list(places.values()), labels)
    axes[0, 0].set_ylim(lines.sum(), 0)
    style.legend(figure, *axes.flat)
    return figure


def _points(
    panel: Axes, rows: pd.DataFrame, places: np.ndarray, colour: str, *, upright: bool
) -> None:
    """A bar is a 95% interval. The shape and the fill of a point give its verdict."""
    (panel.vlines if upright else panel.hlines)(places, rows.low, rows.high, colour, linewidth=1.1)
    marks = rows.verdict.map(wording.mark).to_numpy()
    for mark, (shape, is_filled, label) in _VERDICTS.items():
        if (chosen := marks == mark).any():
            point = (places[chosen], rows.effect[chosen])[:: 1 if upright else -1]
            panel.plot(*point, shape, color=colour, mfc=colour if is_filled else "white")
            panel.plot([], [], shape, color="0.3", mfc="0.3" if is_filled else "white", label=label)
