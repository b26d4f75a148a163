"""The one registry of the report's tables and figures.

To add a table, decorate a function with `@table` in any file of `report/tables/`. To add a
figure, use `@figure` in any file of `report/figures/`. No other file needs to change: both
folders are searched, and every output of `analyze` is made from what is registered here.
"""

import math
import pkgutil
from collections.abc import Callable, Iterable, Sequence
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
EVIDENCE = Section(1, "The evidence")
TASKS = Section(2, "Task by task")
COST = Section(3, "Cost")
MODULES = Section(4, "Modules and memory")
INSIDE = Section(5, "Inside the runs")
CORRELATIONS = Section(
    6,
    "Correlations",
    "Nothing in this section is a controlled comparison. It suggests what to ablate next.",
)
OTHER_STUDIES = Section(7, "Other studies")
"""It has a part for each study but the subject, which holds what names that study as its own."""
RESULTS = Section(8, "All results")


class Subject(NamedTuple):
    """One of several things that a table or figure is made for, such as an order or a study."""

    key: str
    """It is appended to the entry's name, so it must be safe in a file name. It may be empty."""
    title: str
    """It replaces `{}` in the entry's title."""
    value: Any
    """The rows of a table, or what a figure's `draw` takes."""
    run_ids: Sequence[str] = ()
    """The runs whose study and constraints a figure names. The default is the subject's arms."""
    study: int = 0
    """The place in `Chapter.studies` of the study that it belongs to."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What tables and figures have in common.

    Attributes:
        name: the name of its file, and of a table's key in `--json`.
        place: its place within the section, lowest first. By default it comes last.
        for_each: lists the subjects, if it is made several times in a chapter, or once from rows
            that depend on the chapter. Of a study's several figures, the page shows the first and
            offers the others as files.
        on_page: whether the page has it, or a function that tells whether it answers something in
            a chapter. `--tables` and `--figures` save it either way.
    """

    name: str
    title: str
    section: Section
    place: float = math.inf
    for_each: Callable[["Chapter"], Iterable[Subject]] | None = None
    on_page: bool | Callable[["Chapter"], bool] = True

    @property
    def sort_key(self) -> tuple[Section, float, str]:
        return self.section, self.place, self.name

    def is_on_page(self, chapter: "Chapter") -> bool:
        return self.on_page(chapter) if callable(self.on_page) else self.on_page

    def name_for(self, subject: Subject) -> str:
        return f"{self.name}-{subject.key}" if subject.key else self.name


@dataclass(frozen=True, kw_only=True)
class TableSpec(Entry):
    """A registered table.

    Attributes:
        caption: the note below it, or a function that words the note for its rows and chapter.
        to_text: rounds and words the rows for the page, the terminal, Markdown and LaTeX.
        by_name: whether its rows are computed with each arm's name in the place of its label.
        is_linked: whether the page offers it as a file, although it does not show it.
        in_terminal: whether `--all` prints it.
    """

    caption: str | Callable[[pd.DataFrame, "Chapter"], str]
    to_text: Callable[[pd.DataFrame, "Chapter"], pd.DataFrame]
    by_name: bool = False
    is_linked: bool = False
    in_terminal: bool = True


@dataclass(frozen=True, kw_only=True)
class FigureSpec(Entry):
    """A registered figure.

    Attributes:
        draw: takes the chapter and, with `for_each`, a subject's value. It returns a matplotlib
            figure, or None if there is nothing to show.
    """

    caption: str
    draw: Callable[..., Any]


_frames: dict[str, FrameOfResults] = {}
_tables: dict[str, TableSpec] = {}
_figures: dict[str, FigureSpec] = {}


def frame(name: str, compute: FrameOfResults) -> None:
    """Register rows for `--json`, the CSV files and `Chapter.frames`, with no table to read."""
    _add(_frames, name, compute)


def table(name: str, compute: FrameOfResults | None, **fields: Any) -> Callable[[F], F]:
    """Register a table. The decorated function is its `to_text`.

    Args:
        compute: gives its unrounded rows, which `--json` and the CSV file hold. With None,
            those are the rows that `for_each` gives.
        fields: the other fields of `TableSpec`. `title`, `caption` and `section` are required.
    """

    def register(to_text: F) -> F:
        if compute:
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
