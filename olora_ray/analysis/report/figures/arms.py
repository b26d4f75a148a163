"""The figure of a study's answer: its arms side by side, in the three metrics."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from olora_ray.analysis.report import registry, wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels
from olora_ray.analysis.report.notes import featured_tasks
from olora_ray.analysis.report.studies import ReportedStudy
from olora_ray.analysis.report.wording import METRIC_NAMES
from olora_ray.analysis.tables.sweeps import sweeps

_MOST_ARMS = 40
_Shown = tuple[ReportedStudy, list[str]]


def _subject(study: ReportedStudy, arms: Sequence[str], key: str, number: int) -> registry.Subject:
    run_ids = list(study.runs.run_id[study.runs.arm.isin(arms)])
    compared = [
        a for a in arms if a in set(study.contrasts.arm) and not study.is_same_as_reference(a)
    ]
    if compared:
        title, shown = f"Each arm minus {study.reference}", compared
    else:
        scored = set(study.scored.dropna(subset="average_accuracy").arm)
        shown = [a for a in arms if a in scored and not study.is_same_as_reference(a)]
        title = (
            "Each task, just after it and at the end" if len(shown) == 1 else "Each arm's scores"
        )
    return registry.Subject(key, title, (study, shown[:_MOST_ARMS]), run_ids, number)


def _opening(chapter: Chapter) -> Iterator[registry.Subject]:
    yield _subject(chapter.subject, chapter.subject.opening_arms, "", 0)


def _whole_studies(chapter: Chapter) -> Iterator[registry.Subject]:
    """List the studies whose differences neither a sweep nor the opening shows in full."""
    for number, study in enumerate(chapter.studies):
        is_wanted = sweeps(study.results).empty if number else study.opening_arms != study.arms
        if is_wanted and len(study.contrasts):
            yield _subject(study, study.arms, str(number + 1), number)


@registry.figure(
    "answer", title="{}", caption="", section=registry.OPENING, place=1, for_each=_opening
)
@registry.figure(
    "study", title="{}", caption="", section=registry.EVIDENCE, place=2.5, for_each=_whole_studies
)
def answer(chapter: Chapter, shown: _Shown) -> Figure | None:
    study, arms = shown
    if not arms:
        return None
    if arms[0] in set(study.contrasts.arm):
        return _differences(chapter, study, arms)
    return _levels(chapter, study, arms) if len(arms) > 1 else _tasks(chapter, study, arms[0])


def _differences(chapter: Chapter, study: ReportedStudy, arms: list[str]) -> Figure:
    rows, pairs = (own[own.arm.isin(arms)] for own in (study.contrasts, study.pairs))
    figure, axes, places = _lines(arms, [m for m in METRIC_NAMES if m in set(rows.metric)])
    for metric, panel in axes.items():
        panel.axvline(0, color="black", linewidth=0.6)
        single = pairs[pairs.metric == metric]
        _ticks(panel, single.difference, single.arm.map(places), "one pair of runs")
        for row in rows[rows.metric == metric].itertuples():
            colour = style.look(chapter, row.arm).color
            panel.hlines(places[row.arm], row.low, row.high, colour, linewidth=1.3)
            style.verdict_point(panel, row.difference, places[row.arm], row.verdict, colour)
    against = style.wrapped(study.reference, 60, 1).replace("\n", " ")
    covers = wording.luck_covered(rows.covers)
    style.legend(
        figure, *axes.values(), title=f"Points on {study.split}, minus {against}.\n{covers}".strip()
    )
    return figure


def _levels(chapter: Chapter, study: ReportedStudy, arms: list[str]) -> Figure:
    scored = study.scored[study.scored.arm.isin(arms)]
    figure, axes, places = _lines(arms, [m for m in METRIC_NAMES if scored[m].notna().any()])
    for metric, panel in axes.items():
        _ticks(panel, scored[metric], scored.arm.map(places), "one run")
        for arm, mean in scored.groupby("arm")[metric].mean().items():
            panel.plot(mean, places[arm], "o", color=style.look(chapter, arm).color)
        panel.plot([], [], "o", color="0.3", label="mean")
    style.legend(figure, *axes.values(), title=f"Points on {study.split}.")
    return figure


def _lines(arms: list[str], metrics: list[str]) -> tuple[Figure, dict[str, Axes], dict[str, float]]:
    """Make a panel for each metric, with a line for each arm. Also return each line's place."""
    labels = [style.wrapped(arm, 32) for arm in arms]
    lines = np.array([label.count("\n") + 1.8 for label in labels])
    places = dict(zip(arms, lines.cumsum() - lines / 2, strict=True))
    figure, grid = panels(1, len(metrics), 1.65 + 0.11 * lines.sum(), sharey=True)
    axes = dict(zip(metrics, grid.flat, strict=True))
    for metric, panel in axes.items():
        better = "← better" if metric == "forgetting" else "better →"
        panel.set(title=METRIC_NAMES[metric], xlabel=better)
        panel.xaxis.set_major_locator(MaxNLocator(4))
        panel.grid(axis="y", linewidth=0.4, color="0.92")
        panel.tick_params(axis="y", length=0, labelsize=8)
        panel.spines["left"].set_visible(False)
        panel.margins(x=0.1)
    grid[0, 0].set_yticks(list(places.values()), labels)
    grid[0, 0].set_ylim(lines.sum(), 0)
    return figure, axes, places


def _ticks(panel: Axes, values: pd.Series, places: pd.Series, label: str) -> None:
    """Mark the single values behind each mean, unless there is only one."""
    if places.duplicated().any():
        panel.plot(values, places, "|", color=GREY, markeredgewidth=0.7, markersize=8, label=label)


def _tasks(chapter: Chapter, study: ReportedStudy, arm: str) -> Figure | None:
    rows = featured_tasks(study)
    rows = rows[rows.arm == arm]
    if rows.empty:
        return None
    figure, axes = panels(1, 1, style.with_room_for_names(2.7, list(rows.task)))
    panel, places, colour = axes[0, 0], np.arange(1, len(rows) + 1), style.look(chapter, arm).color
    panel.vlines(places, rows.just_after, rows.at_end, colour, linewidth=0.9)
    panel.plot(places, rows.just_after, "o", color=colour, mfc="white", ms=7, label="just after it")
    panel.plot(places, rows.at_end, "o", color=colour, label="at the end")
    if rows.most_common.notna().any():
        panel.plot(places, rows.most_common, "_", color=GREY, ms=12, label="most common answer")
    style.task_ticks(panel, list(rows.task))
    panel.set(ylabel=f"{study.split} accuracy", ylim=(-4, 104), xlim=(0.5, len(rows) + 0.5))
    panel.set_title(style.wrapped(arm, 70))
    panel.grid(axis="y", linewidth=0.4, color="0.92")
    style.legend(figure, panel)
    return figure
