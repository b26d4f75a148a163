"""Learning against forgetting, with a point for each arm of the subject's table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import GREY, panels
from olora_ray.analysis.report.looks import OTHER
from olora_ray.analysis.report.studies import MOST_TRIALS, ReportedStudy, Search, Trials
from olora_ray.utils.pareto import on_front

_MOST_NAMES, _MOST_NAMED_TRIALS = 24, 8
_FEWEST_TRIALS = 5
_CAPTION = "The upper left is best. Where several arms are unbeaten in both, a line joins them."


def pareto_front(points: pd.DataFrame) -> pd.DataFrame:
    """Return the rows on the front of low forgetting and high learning, from left to right."""
    best = points[on_front(np.column_stack([-points.forgetting, points.learning_accuracy]))]
    return best.drop_duplicates(["forgetting", "learning_accuracy"]).sort_values("forgetting")


def _on_each_order(chapter: Chapter, study: ReportedStudy) -> Iterator[registry.Subject]:
    for subject in each_order(chapter):
        runs = study.scored[study.scored.task_order == subject.value.name]
        runs = runs.dropna(subset="forgetting")
        yield subject._replace(value=(study, runs), run_ids=list(runs.run_id))


def _arms(chapter: Chapter) -> Iterator[registry.Subject]:
    return _on_each_order(chapter, chapter.subject)


def _trials(chapter: Chapter) -> Iterator[registry.Subject]:
    if isinstance(study := chapter.subject, Search) and len(study.trials.arms) >= _FEWEST_TRIALS:
        yield from _on_each_order(chapter, study.trials)


def _has_more_trials_than_a_table(chapter: Chapter) -> bool:
    return isinstance(study := chapter.subject, Search) and len(study.trials.arms) > MOST_TRIALS


@registry.figure(
    "front",
    title="Learning against forgetting, {}",
    caption=_CAPTION,
    section=registry.EVIDENCE,
    place=7,
    for_each=_arms,
    on_page=lambda chapter: len(chapter.subject.arms) > 2,
)
@registry.figure(
    "trials-front",
    title="Learning against forgetting in the finished trials, {}",
    caption=_CAPTION,
    section=registry.EVIDENCE,
    place=8,
    for_each=_trials,
    on_page=_has_more_trials_than_a_table,
)
def front(chapter: Chapter, shown: tuple[ReportedStudy, pd.DataFrame]) -> Figure | None:
    study, runs = shown
    runs = runs[~runs.arm.isin(list(filter(study.is_same_as_reference, study.contrasts.arm)))]
    by_arm = runs.groupby("arm", sort=False)[["forgetting", "learning_accuracy"]]
    points, spread = by_arm.mean(), by_arm.std()
    if len(points) < 2:
        return None
    most = _MOST_NAMED_TRIALS if isinstance(study, Trials) else _MOST_NAMES
    named, others = points.iloc[:most], points.iloc[most:]
    figure, axes = panels(1, 1, 3.3 + 0.11 * len(named))
    panel, edge = axes[0, 0], pareto_front(points)
    panel.plot(edge.forgetting, edge.learning_accuracy, drawstyle="steps-post", color=GREY, lw=0.9)
    for place, (arm, point) in enumerate(named.iterrows()):
        look = style.look(chapter, arm)
        panel.plot(
            *point, look.marker, color=look.color, ms=6, mec="white", mew=0.4,
            zorder=4 + (place == 0), label=style.wrapped(arm, 50),
        )  # fmt: skip
    if len(others):
        panel.plot(*others.T.to_numpy(), OTHER.marker, color=OTHER.color, label="the others")
    if len(wide := spread.loc[named.index].dropna()):
        x, y = named.loc[wide.index].T.to_numpy()
        panel.errorbar(
            x, y, wide.learning_accuracy, wide.forgetting, fmt="none", ecolor="0.8",
            elinewidth=0.7, zorder=1, label="standard deviation over seeds",
        )  # fmt: skip
    panel.margins(0.08)
    panel.set(xlabel=f"forgetting on {study.split} (← better)", ylabel="learning (better →)")
    style.legend(figure, panel)
    return figure
