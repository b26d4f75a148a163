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

from olora_ray.utils.text import short

# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#8A8A8A"
ARM_STYLES: list[dict[str, Any]] = [
    {"color": BLUE, "linestyle": "-", "zorder": 2},
    {"color": ORANGE, "linestyle": "--", "zorder": 3},  # On top, so that equal lines both show.
    {"color": GREEN, "linestyle": "-.", "zorder": 4},
    {"color": PINK, "linestyle": ":", "zorder": 5},
    {"color": "black", "linestyle": (0, (5, 1, 1, 1, 1, 1)), "zorder": 6},
    {"color": GREY, "linestyle": (0, (6, 2)), "zorder": 7},
]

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
    return textwrap.fill(short(name, (lines + 1) * width), width, break_on_hyphens=False)


def task_name(name: str) -> str:
    """Shorten a task's name. SuperNI's lose their leading number and their kind of task."""
    return short(re.sub(r"^task\d+_([^_]+).*", r"\1", name), 20)


def legend(figure: Figure, *axes: Axes) -> None:
    """Put one legend below the panels, with each label once."""
    entries: dict[str, Any] = {}
    for panel in axes:
        artists, labels = panel.get_legend_handles_labels()
        entries.update(zip(labels, artists, strict=True))
    longest = max((len(line) for label in entries for line in label.splitlines()), default=1)
    columns = max(1, min(len(entries), int(figure.get_figwidth() * 14 // (longest + 7))))
    figure.legend(entries.values(), list(entries), loc="outside lower center", ncols=columns)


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
