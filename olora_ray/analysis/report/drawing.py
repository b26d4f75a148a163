"""Draw the registered figures for one chapter. Importing this module imports matplotlib."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures.style import STYLE


@dataclass(frozen=True, eq=False)
class Drawing:
    """A figure of one chapter."""

    spec: registry.FigureSpec
    name: str
    """Unique in its chapter, and safe in a file name."""
    title: str
    figure: Figure


@dataclass(frozen=True, eq=False)
class Picture:
    """A `Drawing`, saved as the content of a file."""

    spec: registry.FigureSpec
    name: str
    title: str
    content: bytes


def pictures(chapter: Chapter, suffix: str = "svg") -> list[Picture]:
    """Draw every figure that has something to show, and save it as "svg" or "pdf"."""
    with in_our_style(), warnings.catch_warnings():
        # An SVG holds text, which the browser sets in a font that has the glyph.
        if suffix == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        return [
            Picture(d.spec, d.name, d.title, _saved(d.figure, suffix)) for d in drawings(chapter)
        ]


@contextmanager
def in_our_style() -> Iterator[None]:
    """Use our style inside this block, and none of the user's, which may pass names to TeX."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def drawings(chapter: Chapter) -> Iterator[Drawing]:
    """Draw every figure that has something to show, in the sequence of the page."""
    for spec in registry.figures():
        for name, title, figure in _draw(spec, chapter):
            if figure is not None:
                if chapter.generated:
                    figure.suptitle("generated data", x=0.995, ha="right", size=7, color="0.4")
                yield Drawing(spec, name, title, figure)


def _draw(spec: registry.FigureSpec, chapter: Chapter) -> Iterator[tuple[str, str, Figure | None]]:
    if spec.for_each is None:
        yield spec.name, spec.title, spec.draw(chapter)
        return
    for key, title, value in spec.for_each(chapter):
        yield f"{spec.name}-{key}", spec.title.format(title), spec.draw(chapter, value)


def _saved(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date" if suffix == "svg" else "CreationDate": None}
    figure.savefig(buffer, format=suffix, dpi=250, metadata=undated)
    return buffer.getvalue()
