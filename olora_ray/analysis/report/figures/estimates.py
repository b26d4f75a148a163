"""Draw estimates with their intervals and verdicts, for the figures of paired differences."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.figures import style
from olora_ray.analysis.report.figures.style import BLUE, GREY, panels

_MOST_ROWS = 40
_VERDICTS = {
    "*": ("o", True, "a difference"),
    "=": ("s", False, "none that matters"),
    "?": ("o", False, "too few seeds"),
}


def forest_plot(
    rows: pd.DataFrame, column: str, titles: dict[str, str], pairs: pd.DataFrame | None = None
) -> Figure:
    """Draw a line for each `name` of `rows`, in a panel for each value of `column`.

    Args:
        titles: the title of each panel, by its value of `column`.
        pairs: the single differences, to be marked behind their means.
    """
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
        with_intervals(panel, part, part["name"].map(places).to_numpy(), BLUE, upright=False)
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


def with_intervals(
    panel: Axes, rows: pd.DataFrame, places: np.ndarray, colour: str, *, upright: bool
) -> None:
    """Draw each `effect` with its 95% interval. A point's shape and fill give its verdict."""
    (panel.vlines if upright else panel.hlines)(places, rows.low, rows.high, colour, linewidth=1.1)
    marks = rows.verdict.map(wording.mark).to_numpy()
    for mark, (shape, is_filled, label) in _VERDICTS.items():
        if (chosen := marks == mark).any():
            at, effect = places[chosen], rows.effect[chosen]
            point = (at, effect) if upright else (effect, at)
            panel.plot(*point, shape, color=colour, mfc=colour if is_filled else "white")
            panel.plot([], [], shape, color="0.3", mfc="0.3" if is_filled else "white", label=label)
