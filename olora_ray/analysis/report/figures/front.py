"""Learning against forgetting, with a point for each schedule."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter, each_order
from olora_ray.analysis.report.featured import FeaturedOrder, best_trials
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREEN, GREY, ORANGE, PINK, panels
from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.names import readable, readable_form, stage_forms, title_of
from olora_ray.utils.pareto import on_front

# Nine markers and five colours share no factor, so 45 names each get a look of their own.
_MARKERS, _COLOURS = "os^DvP<X>", (BLUE, ORANGE, GREEN, PINK, GREY)
_MOST_NAMES = len(_MARKERS) * len(_COLOURS)
_DASHES = ["-", "--", ":", "-."]
_DOT: dict[str, Any] = {"edgecolors": "0.25", "linewidths": 0.4, "zorder": 3}
_RINGS = [("best", "found", ORANGE, 120), ("published", "published schedule", "black", 190)]


def pareto_front(points: pd.DataFrame) -> pd.DataFrame:
    """Return the rows on the front of low forgetting and high learning, from left to right."""
    best = points[on_front(np.column_stack([-points.forgetting, points.learning_accuracy]))]
    return best.drop_duplicates(["forgetting", "learning_accuracy"]).sort_values("forgetting")


@registry.figure(
    "front",
    title="Learning against forgetting, {}",
    caption="One point per schedule; the upper left is best. Nothing beats the front at both.",
    section=registry.RESULTS,
    place=8,
    for_each=each_order,
)
def front(chapter: Chapter, order: FeaturedOrder) -> Figure | None:
    points, split = _points(chapter.results, order)
    if len(points) < 2:
        return None
    has_strengths = (points.strength > 0).any()
    names = 0 if has_strengths else min(points.label.nunique(), _MOST_NAMES)
    figure, axes = panels(1, 1, 3.8 + 0.08 * names)
    panel, size = axes[0, 0], 26 if len(points) < 100 else 9
    forms = points.groupby("form")
    for index, (form, rows) in enumerate(forms):
        edge = pareto_front(rows)
        panel.plot(
            edge.forgetting, edge.learning_accuracy, drawstyle="steps-post", color="0.35", lw=0.9,
            linestyle=_DASHES[index % len(_DASHES)], markersize=3,
            marker=_MARKERS[index % len(_MARKERS)] if has_strengths else "",
            label="Pareto front" if len(forms) == 1 else f"front: {readable_form(form)}",
        )  # fmt: skip
    if has_strengths:
        _by_strength(figure, panel, points, size)
    else:
        _by_name(panel, points, size)
    for name, label, colour, area in _RINGS:
        if len(rows := points[points[name]]):
            panel.scatter(
                rows.forgetting, rows.learning_accuracy, area, facecolors="none",
                edgecolors=colour, linewidths=1, label=label, zorder=4,
            )  # fmt: skip
    spread = points.dropna(subset="forgetting_std")
    if 0 < len(spread) <= _MOST_NAMES:
        panel.errorbar(
            spread.forgetting, spread.learning_accuracy, spread.learning_std, spread.forgetting_std,
            fmt="none", ecolor="0.78", elinewidth=0.7, zorder=1, label="standard deviation",
        )  # fmt: skip
    panel.margins(0.08)
    panel.set(xlabel=f"forgetting ({split}; lower is better)", ylabel="learning accuracy")
    style.legend(figure, panel)
    return figure


def _points(results: Results, order: FeaturedOrder) -> tuple[pd.DataFrame, str]:
    """Return each schedule's means over seeds, and their split: test if every schedule has it."""
    scored = results.metrics[results.metrics.task_order == order.name]
    scored = scored.assign(best=best_trials(scored)).dropna(subset="forgetting")
    tested = set(scored.recipe[scored.split == "test"]) == set(scored.recipe)
    split = "test" if tested and not scored.searched.any() else "validation"
    scored = scored[(scored.split == split) & scored.own_setup]
    later = results.stages.dropna(subset="strength").merge(results.runs[["run_id", "method"]])
    schedules = later.assign(form=stage_forms(later)).groupby("run_id")
    about = schedules.agg(strength=("strength", "mean"), form=("form", "max")).reset_index()
    scored = scored.merge(about, how="left").fillna({"form": ""})
    scored = scored.assign(
        best=scored.best & (scored.study == order.study), published=scored.label == "published"
    )
    if scored.method.nunique() > 1:  # Their values of λ1 have nothing to do with each other.
        names = scored.label.where(scored.twin_id.notna(), scored.method.map(title_of))
        scored = scored.assign(form="", strength=np.nan, label=names, published=False)
    means = dict.fromkeys(["forgetting", "learning_accuracy", "strength"], "mean")
    others = {"form": "first", "label": "first", "best": "any", "published": "any"}
    schedules = scored.drop_duplicates(["recipe", "seed"]).groupby("recipe")
    spread = schedules.agg(
        forgetting_std=("forgetting", "std"), learning_std=("learning_accuracy", "std")
    )
    return scored.groupby("recipe").agg(means | others).join(spread), split


def _by_strength(figure: Figure, panel: Axes, points: pd.DataFrame, size: int) -> None:
    """Colour the points by their mean λ1."""
    exponents = np.log10(points.strength[points.strength > 0])
    decades = 10.0 ** np.arange(np.floor(exponents.min()), np.ceil(exponents.max()) + 1)
    norm = SymLogNorm(decades[0], linscale=0.6, vmin=0, vmax=decades[-1])
    for index, (_, rows) in enumerate(points.groupby("form")):
        dots = panel.scatter(
            rows.forgetting, rows.learning_accuracy, size, rows.strength.fillna(0), norm=norm,
            marker=_MARKERS[index % len(_MARKERS)], **_DOT,
        )  # fmt: skip
    style.colour_bar(figure, dots, panel, "mean λ1", ticks=[0, *decades], format="{x:g}")


def _by_name(panel: Axes, points: pd.DataFrame, size: int) -> None:
    """Name the points in the legend, since labels beside close points would overlap."""
    for index, (name, rows) in enumerate(points.groupby("label")):
        panel.scatter(
            rows.forgetting, rows.learning_accuracy, size, _COLOURS[index % len(_COLOURS)],
            marker=_MARKERS[index % len(_MARKERS)],
            label=style.wrapped(readable(name), 30) if index < _MOST_NAMES else None, **_DOT,
        )  # fmt: skip
