"""Figures of what raising a setting did, from twins and siblings."""

import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.estimates import forest_plot, with_intervals
from olora_ray.analysis.report.figures.style import BLUE, ORANGE, panels
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.tables.effects import OUTCOMES, STUDIED, best_supported
from olora_ray.analysis.tables.names import readable_form
from olora_ray.methods import forms


@registry.figure(
    "effects",
    title="What raising a setting did",
    caption="Accuracy under the higher value minus that under the lower.",
    section=registry.PAIRED,
    place=3,
)
def effects(chapter: Chapter) -> Figure | None:
    rows = one_split(chapter.frames["effects"], ["setting", "form", "source"])
    if rows.empty:
        return None
    under = (" (" + rows.form.map(readable_form) + ")").where(rows.form != forms.DEFAULT, "")
    rows = rows.assign(name="higher " + rows.setting.map(STUDIED) + under + ", " + rows.source)
    return forest_plot(
        rows, "outcome", {name: f"accuracy on the {name}" for name in OUTCOMES.values()}
    )


@registry.figure(
    "effects-by-position",
    title="Effects by position",
    caption="Among this many intervals, some exclude 0 by chance.",
    section=registry.PAIRED,
    place=5,
)
def effects_by_position(chapter: Chapter) -> Figure | None:
    return _effects_by("position", chapter)


@registry.figure(
    "effects-by-task",
    title="Effects by task",
    caption="Among this many intervals, some exclude 0 by chance.",
    section=registry.PAIRED,
    place=7,
)
def effects_by_task(chapter: Chapter) -> Figure | None:
    return _effects_by("task", chapter)


def _effects_by(by: str, chapter: Chapter) -> Figure | None:
    effects = chapter.frames[f"effects_by_{by}"]
    shown = {}
    for setting, rows in effects.groupby("setting"):
        # Show a source that covers the most positions or tasks.
        reach = rows.groupby(["form", "source", "split"])[by].transform("nunique")
        if reach.max() > 1:
            shown[setting] = best_supported(rows[reach == reach.max()])
    if not shown:
        return None
    present = set(pd.concat(shown.values())[by])
    tasks = chapter.tasks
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
            with_intervals(panel, part, places, colour, upright=True)
            panel.plot([], [], "o", color=colour, label=outcome)
        panel.axhline(0, color="black", linewidth=0.6)
        first = rows.iloc[0]
        form = "" if first.form == forms.DEFAULT else f", {readable_form(first.form)}"
        panel.set_title(
            f"higher {STUDIED[setting]} ({first.source}, {first.split}{form})", loc="left"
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
