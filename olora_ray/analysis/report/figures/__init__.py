"""The figures of a report. A new one is a function that draws it and a line in `_FIGURES`."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import matplotlib.style
from matplotlib.figure import Figure

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures import contrasts, front, modules, search, streams, sweeps
from olora_ray.analysis.report.figures.style import STYLE


@dataclass(frozen=True)
class Picture:
    kind: str
    name: str
    """Unique in its chapter, and safe in a file name."""
    title: str
    caption: str
    content: bytes


@dataclass(frozen=True)
class _Kind:
    draw: Callable[..., Figure | None]
    """It returns None where the tables have nothing to show."""
    title: str
    caption: str
    per_order: bool = True


_SWEEP = "Values are spaced evenly. The trend is the change along a line through each seed."
_FIGURES = {
    "answer": _Kind(
        contrasts.answer,
        "What each setting did",
        "Means with 95% intervals. For forgetting, left is better; for the others, right. "
        "A † marks minus backward transfer in its place.",
        per_order=False,
    ),
    "matrix": _Kind(
        streams.matrix,
        "Accuracy matrix",
        "Read down a column to see a task being forgotten. Mean over seeds.",
    ),
    "curves": _Kind(
        streams.curves,
        "Each task after it was learned",
        "A flat line is a task that was kept. "
        "Mean over seeds, with a band from the lowest to the highest.",
    ),
    "front": _Kind(
        front.front,
        "Learning against forgetting",
        "One point per schedule; the upper left is best. Nothing beats the front at both.",
    ),
    "schedule": _Kind(
        streams.schedule,
        "The schedule found",
        "λ1 is left out where there is no earlier adapter to protect.",
    ),
    "comparisons": _Kind(
        contrasts.comparisons,
        "Paired runs",
        "Each schedule minus its reference on the same seed. For forgetting, left is better. "
        "A † marks minus backward transfer in its place.",
        per_order=False,
    ),
    "effects": _Kind(
        contrasts.effects,
        "What raising a setting did",
        "Accuracy under the higher value minus that under the lower.",
        per_order=False,
    ),
    "effects-by-position": _Kind(
        partial(contrasts.effects_by, "position"),
        "Effects by position",
        "Among this many intervals, some exclude 0 by chance.",
        per_order=False,
    ),
    "effects-by-task": _Kind(
        partial(contrasts.effects_by, "task"),
        "Effects by task",
        "Among this many intervals, some exclude 0 by chance.",
        per_order=False,
    ),
    "tree": _Kind(
        search.tree,
        "The search tree",
        "Each line is a stage, drawn from its parent. A cross ends a branch that was pruned.",
    ),
    "transfer": _Kind(
        search.transfer,
        "Transfer across orders",
        "Compare within a column: the diagonal is each order's own winner.",
        per_order=False,
    ),
    "compute": _Kind(
        search.compute,
        "Compute spent and saved",
        "Summed over stages, so groups that ran side by side both count.",
        per_order=False,
    ),
    "interference": _Kind(
        contrasts.interference,
        "Which task hurts which",
        "Red is accuracy lost. Mean over all stored stages, whatever their settings.",
        per_order=False,
    ),
    "predictors": _Kind(
        contrasts.predictors,
        "Overlap, update size and forgetting",
        "One point per stage.",
        per_order=False,
    ),
    "fusion": _Kind(
        partial(modules.shares, "fusion weight", "adapter of"),
        "Fusion weights",
        "The attention that each task gives each adapter. Mean over tokens, layers and seeds.",
        per_order=False,
    ),
    "experts": _Kind(
        modules.expert_load,
        "Expert load",
        "Mean routing weight, on one seed, in the layer where the tasks differ most.",
        per_order=False,
    ),
    "routing": _Kind(
        partial(modules.shares, "routed to", "routed to the adapter of"),
        "Routing",
        "The share of each task's rows that each adapter answered. Mean over seeds.",
        per_order=False,
    ),
    "skills": _Kind(
        partial(modules.shares, "skill weight", "adapter of"),
        "Skills",
        "The weight of each task's adapter in each task's skill. Mean over seeds.",
        per_order=False,
    ),
    "retrieval": _Kind(
        partial(modules.shares, "retrieved from", "retrieved from"),
        "Retrieval",
        "Where each task's demonstrations, or the rows replayed with it, came from.",
        per_order=False,
    ),
    "curriculum": _Kind(
        modules.curriculum,
        "The curriculum",
        "Every attempt in turn, against the accuracy that passes the task's check.",
        per_order=False,
    ),
    "loss-terms": _Kind(
        streams.loss_terms,
        "The three loss terms",
        "Every optimizer step of one seed. Each task is given the same width.",
    ),
    "loss-change": _Kind(
        streams.loss_histogram,
        "Per-example change in loss",
        "One seed. Mass to the right of 0 is forgetting. The end bins hold the outer 1%.",
    ),
    "drift": _Kind(
        streams.drift,
        "Hidden-state drift by layer",
        "‖h − h_parent‖ / ‖h_parent‖ on old tasks' rows, one seed.",
    ),
}


def pictures(chapter: Chapter, suffix: str = "svg") -> list[Picture]:
    """Every figure that the chapter's tables allow, as "svg" or "pdf"."""
    with in_our_style(), warnings.catch_warnings():
        # An SVG holds text, which the browser sets in a font that has the glyph.
        if suffix == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        return [Picture(*about, _render(figure, suffix)) for about, figure in figures(chapter)]


@contextmanager
def in_our_style() -> Iterator[None]:
    """Starting from the defaults keeps out a user's matplotlibrc, which may pass names to TeX."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def figures(chapter: Chapter) -> Iterator[tuple[tuple[str, str, str, str], Figure]]:
    """Each with its kind, name, title and caption."""
    for about, figure in _drawn(chapter):
        if figure is not None:
            if chapter.generated:
                figure.suptitle("generated data", x=0.995, ha="right", size=7, color="0.4")
            yield about, figure


def _drawn(chapter: Chapter) -> Iterator[tuple[tuple[str, str, str, str], Figure | None]]:
    for index, (title, figure) in enumerate(sweeps.sweeps(chapter), 1):
        yield ("sweep", f"sweep-{index}", title, _SWEEP), figure
    for kind, entry in _FIGURES.items():
        if not entry.per_order:
            yield (kind, kind, entry.title, entry.caption), entry.draw(chapter)
            continue
        for index, stream in enumerate(chapter.streams, 1):
            known = re.fullmatch("[1-6]", stream.order) and not chapter.chosen
            name = f"{kind}-order{stream.order}" if known else f"{kind}-{index}"
            title = f"{entry.title}, {stream.title}"
            yield (kind, name, title, entry.caption), entry.draw(chapter, stream)


def _render(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date" if suffix == "svg" else "CreationDate": None}
    figure.savefig(buffer, format=suffix, dpi=250, metadata=undated)
    return buffer.getvalue()
