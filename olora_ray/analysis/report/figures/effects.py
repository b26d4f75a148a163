"""Figures of what raising a setting did at each position and task, from twins and siblings."""

import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry, wording
from olora_ray.analysis.report.chapter import Chapter, whole_subject
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import panels
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.effects import OUTCOMES, STUDIED, best_supported, paired_effects
from olora_ray.analysis.tables.names import readable_form

_CAPTION = (
    "Accuracy under the higher value minus that under the lower, on the old tasks and on the new "
    "one. Among this many intervals, some exclude 0 by chance."
)


def _can_tell(chapter: Chapter) -> bool:
    """Tell whether old tasks were scored along the way, on enough seeds to measure their noise."""
    study = chapter.subject
    return study.forgetting_from == "forgetting" and study.scored.seed.nunique() > 1


@registry.figure(
    "effects-by-position",
    title="What raising a setting did at each position",
    caption=_CAPTION,
    section=registry.TASKS,
    place=6,
    for_each=whole_subject,
    on_page=False,
)
def effects_by_position(_: Chapter, results: Results) -> Figure | None:
    return _effects_by("position", results)


@registry.figure(
    "effects-by-task",
    title="What raising a setting did at each task",
    caption=_CAPTION,
    section=registry.TASKS,
    place=5,
    for_each=whole_subject,
    on_page=_can_tell,
)
def effects_by_task(_: Chapter, results: Results) -> Figure | None:
    return _effects_by("task", results)


def _effects_by(by: str, results: Results) -> Figure | None:
    shown = {}
    for setting, rows in paired_effects(results, by).groupby("setting"):
        # Show a source that covers the most positions or tasks, of those with the most seeds.
        rows = rows[
            rows.groupby(["form", "source", "split"]).seeds.transform("max") == rows.seeds.max()
        ]
        reach = rows.groupby(["form", "source", "split"])[by].transform("nunique")
        if reach.max() > 1:
            shown[setting] = best_supported(rows[reach == reach.max()])
    if not shown:
        return None
    every = pd.concat(shown.values())
    tasks = dict.fromkeys(task for tasks in results.runs.tasks for task in tasks)
    levels = (
        sorted(set(every[by])) if by == "position" else [t for t in tasks if t in set(every[by])]
    )
    height = 1.7 + 1.45 * len(shown)
    height = height if by == "position" else style.with_room_for_names(height, levels)
    figure, axes = panels(len(shown), 1, height, sharex=True)
    looks = dict(zip(OUTCOMES.values(), [("0.15", -0.12), ("0.62", 0.12)], strict=True))
    for panel, (setting, rows) in zip(axes.flat, shown.items(), strict=True):
        for outcome, (colour, _) in looks.items():
            panel.plot([], [], color=colour, label=outcome)
        for row in rows.itertuples():
            colour, shift = looks[row.outcome]
            place = levels.index(getattr(row, by)) + 1 + shift
            panel.vlines(place, row.low, row.high, colour, linewidth=1.1)
            style.verdict_point(panel, place, row.effect, row.verdict, colour)
        panel.axhline(0, color="black", linewidth=0.6)
        first = rows.iloc[0]
        about = f"{first.source} on {first.split}, {wording.count(rows.seeds.max(), 'seed')}"
        panel.set_title(
            f"higher {STUDIED[setting]} under {readable_form(first.form)}: {about}", loc="left"
        )
        panel.set_ylabel("points (better →)")
    style.task_ticks(axes[-1, 0], list(map(str, levels)))
    axes[-1, 0].set(
        xlabel="position" if by == "position" else "task being learned",
        xlim=(0.5, len(levels) + 0.5),
    )
    figure.align_ylabels()
    style.legend(figure, *axes.flat, title=wording.luck_covered(every.covers))
    return figure
