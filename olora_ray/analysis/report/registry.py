"""The one registry of the report's tables and figures.

To add a table, decorate a function with `@table` in any file of `report/tables/`. To add a
figure, use `@figure` in any file of `report/figures/`. No other file needs to change: both
folders are searched, and every output of `analyze` is made from what is registered here.
"""

import math
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import pandas as pd

from olora_ray.analysis.results import FrameOfResults

if TYPE_CHECKING:
    from olora_ray.analysis.report.chapter import Chapter

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, order=True)
class Section:
    """A heading of the page. A file of tables or figures may also define one of its own."""

    place: float
    title: str
    lead: str = ""


OPENING = Section(0, "")
"""Directly below the answer's sentences."""
SWEEPS = Section(1, "Along each sweep")
RESULTS = Section(2, "Results")
PAIRED = Section(
    3,
    "Paired effects",
    "Both sides of a pair had the same seed, and so the same data order and initial weights. "
    "Intervals are 95% t-intervals over orders and seeds.",
)
SEARCH = Section(4, "Search and cost")
CORRELATIONS = Section(
    5,
    "Correlations",
    "Nothing in this section is a controlled comparison. It suggests what to ablate next.",
)
MODULES = Section(6, "Modules and memory")
INSIDE = Section(7, "Inside the runs")


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What tables and figures have in common.

    Attributes:
        name: the name of its file, and of a table's key in `--json`.
        place: its place within the section, lowest first. By default it comes last.
    """

    name: str
    title: str
    section: Section
    place: float = math.inf

    @property
    def sort_key(self) -> tuple[Section, float, str]:
        return self.section, self.place, self.name


@dataclass(frozen=True, kw_only=True)
class TableSpec(Entry):
    """A registered table.

    Attributes:
        caption: the note below it, or a function that words the note for a chapter.
        to_text: rounds and words the rows for the page, the terminal, Markdown and LaTeX.
        shown_rows: picks the rows that `to_text` gets, if they are not those of `--json`.
        folded: whether it starts closed on the page.
        in_terminal: whether `--all` prints it.
    """

    caption: str | Callable[["Chapter"], str]
    to_text: Callable[[pd.DataFrame, "Chapter"], pd.DataFrame]
    shown_rows: Callable[["Chapter"], pd.DataFrame] | None = None
    folded: bool = False
    in_terminal: bool = True


class Subject(NamedTuple):
    """One of several things that a figure is drawn for, such as an order or a sweep."""

    key: str
    """It is appended to the figure's name, so it must be safe in a file name."""
    title: str
    """It replaces `{}` in the figure's title."""
    value: Any


@dataclass(frozen=True, kw_only=True)
class FigureSpec(Entry):
    """A registered figure.

    Attributes:
        draw: takes the chapter and, with `for_each`, a subject's value. It returns a matplotlib
            figure, or None if there is nothing to show.
        for_each: lists the subjects, if the figure is drawn several times in a chapter.
        unfolded: how many of those start open on the page.
    """

    caption: str
    draw: Callable[..., Any]
    for_each: Callable[["Chapter"], Iterable[Subject]] | None = None
    unfolded: int = 1


_frames: dict[str, FrameOfResults] = {}
_tables: dict[str, TableSpec] = {}
_figures: dict[str, FigureSpec] = {}


def frame(name: str, compute: FrameOfResults) -> None:
    """Register rows for `--json`, the CSV files and `Chapter.frames`, with no table to read."""
    _add(_frames, name, compute)


def table(name: str, compute: FrameOfResults, **fields: Any) -> Callable[[F], F]:
    """Register a table. The decorated function is its `to_text`.

    Args:
        compute: gives its unrounded rows, which `--json` and the CSV file hold.
        fields: the other fields of `TableSpec`. `title`, `caption` and `section` are required.
    """

    def register(to_text: F) -> F:
        frame(name, compute)
        _add(_tables, name, TableSpec(name=name, to_text=to_text, **fields))
        return to_text

    return register


def figure(name: str, **fields: Any) -> Callable[[F], F]:
    """Register a figure. The decorated function is its `draw`.

    Args:
        fields: the other fields of `FigureSpec`. `title`, `caption` and `section` are required.
    """

    def register(draw: F) -> F:
        _add(_figures, name, FigureSpec(name=name, draw=draw, **fields))
        return draw

    return register


def frames() -> dict[str, FrameOfResults]:
    """Return the function that computes each registered frame, by name."""
    _import_folder("tables")
    return dict(sorted(_frames.items()))


def tables() -> list[TableSpec]:
    """Return the registered tables, in the sequence of the page."""
    _import_folder("tables")
    return sorted(_tables.values(), key=lambda spec: spec.sort_key)


def figures() -> list[FigureSpec]:
    """Return the registered figures, in the sequence of the page. This imports matplotlib."""
    _import_folder("figures")
    return sorted(_figures.values(), key=lambda spec: spec.sort_key)


def _add(registered: dict[str, Any], name: str, entry: object) -> None:
    if name in registered:
        raise ValueError(f"the report has a table or figure named {name} already")
    registered[name] = entry


@cache
def _import_folder(folder: str) -> None:
    package = import_module(f"{__package__}.{folder}")
    for module in pkgutil.iter_modules(package.__path__):
        import_module(f"{package.__name__}.{module.name}")
