"""The look that all figures share. They are drawn without pyplot, so they need no display."""

import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.looks import OTHER, Look
from olora_ray.utils.text import short

GREY = "#8A8A8A"
"""For what is no arm. Colours are kept for arms, each of which has its own."""
_VERDICTS = {
    "*": ("o", True, "a clear difference"),
    "=": ("s", False, "none that matters"),
    "?": ("o", False, "it may be luck"),
}

WIDTH = 7.0
"""The text width of a two-column paper, in inches."""

STYLE: dict[Any, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial", "sans-serif"],
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.parse_math": False,  # A task may have dollar signs in its name.
    "svg.fonttype": "none",
    "svg.hashsalt": "olora-ray",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
}


def panels(
    rows: int, columns: int, height: float, width: float = WIDTH, **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """Make a figure of this size in inches, and its grid of axes."""
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def wrapped(name: object, width: int = 40, lines: int = 2) -> str:
    """Wrap a name to `width` characters. It is cut only if it is far too long."""
    text = short(name, (lines + 1) * width).replace(" = ", "\N{NBSP}=\N{NBSP}")
    return textwrap.fill(text, width, break_on_hyphens=False).replace("\N{NBSP}", " ")


def task_name(name: str) -> str:
    """Shorten a task's name. SuperNI's lose their leading number and their kind of task."""
    return short(re.sub(r"^task\d+_([^_]+).*", r"\1", name), 20)


def look(chapter: Chapter, arm: str) -> Look:
    """Return how an arm is drawn throughout a chapter."""
    return chapter.looks.get(arm, OTHER)


def line_of(chapter: Chapter, arm: str) -> dict[str, Any]:
    """Return the keywords that draw and label an arm's line."""
    own = look(chapter, arm)
    return {"color": own.color, "linestyle": own.linestyle, "label": wrapped(arm, 50)}


def verdict_point(panel: Axes, x: float, y: float, verdict: str, colour: str) -> None:
    """Draw an estimate as a point whose shape and fill give its verdict, as the legend says."""
    shape, is_filled, label = _VERDICTS[wording.mark(verdict)]
    panel.plot(x, y, shape, color=colour, mfc=colour if is_filled else "white", ms=5)
    if label not in panel.get_legend_handles_labels()[1]:
        panel.plot([], [], shape, color="0.3", mfc="0.3" if is_filled else "white", label=label)


def legend(figure: Figure, *axes: Axes, title: str = "") -> None:
    """Put one legend below the panels, with each label once."""
    entries: dict[str, Any] = {}
    for panel in axes:
        artists, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, artists, strict=True))
    longest = max((len(line) for label in entries for line in label.splitlines()), default=1)
    columns = max(1, min(len(entries), int(figure.get_figwidth() * 14 // (longest + 7))))
    options: dict[str, Any] = {"loc": "outside lower center", "ncols": columns, "title": title}
    figure.legend(entries.values(), list(entries), **options).get_title().set_horizontalalignment(
        "center"
    )


def whole_numbers(axes: Axes, most: int = 8) -> None:
    """Put the ticks of the x-axis at whole numbers."""
    axes.xaxis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1))


def task_ticks(axes: Axes, tasks: Sequence[str], start: int = 1) -> None:
    """Label the x-axis with tasks. Names that do not fit are slanted, and then thinned out."""
    grid = axes.get_gridspec()
    assert grid is not None
    inches = (axes.figure.bbox.width / axes.figure.dpi - 1.9) / grid.ncols
    step = int(np.ceil(len(tasks) * 0.115 / inches))
    names = list(map(task_name, tasks[::step]))
    room = inches / len(names)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    if room < 0.17:
        slant = {"rotation": 90}
    elif max(map(len, names)) * 0.065 < room:
        slant = {}
    axes.set_xticks(range(start, start + len(tasks), step), names, **slant)


def heat_map(
    axes: Axes,
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    number: str = "z.0f",
    **scale: Any,
) -> QuadMesh:
    """Draw a matrix, with missing values blank and the numbers written in where they fit."""
    mesh = axes.pcolormesh(
        np.arange(len(columns) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        np.ma.masked_invalid(values),
        edgecolors="white",
        linewidth=0.4,
        **scale,
    )
    axes.yaxis.set_inverted(True)
    task_ticks(axes, columns, start=0)
    step = -(-len(rows) // 17)
    axes.set_yticks(range(0, len(rows), step), map(task_name, rows[::step]))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(columns) <= 16:
        brightness = mesh.to_rgba(np.nan_to_num(values))[..., :3] @ [0.3, 0.59, 0.11]
        for row, column in np.argwhere(~np.isnan(values)):
            axes.text(
                column,
                row,
                format(values[row, column], number),
                color="black" if brightness[row, column] > 0.5 else "white",
                fontsize=5.5 if len(columns) > 5 else 8,
                ha="center",
                va="center",
                in_layout=False,
            )
    return mesh


def colour_bar(figure: Figure, mapped: Any, axes: Any, label: str, **options: Any) -> None:
    bar = figure.colorbar(mapped, ax=axes, label=label, aspect=28, pad=0.02, **options)
    bar.outline.set_visible(False)
    if bar.solids is not None:
        bar.solids.set(rasterized=False, edgecolor="face")


def with_room_for_names(height: float, names: Sequence[str]) -> float:
    """Add to a figure's height the room for these names, slanted, along its lower edge."""
    return height + 0.055 * max(max(len(task_name(name)) for name in names) - 7, 0)
