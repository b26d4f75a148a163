"""Draw the registered figures for one chapter. Importing this module imports matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from matplotlib.figure import Figure

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures.style import STYLE
from olora_ray.analysis.report.wording import listed
from olora_ray.analysis.tables.names import readable_form, title_of
from olora_ray.domain import marks
from olora_ray.utils.text import short


@dataclass(frozen=True, eq=False)
class Drawing:
    """A figure of one chapter."""

    spec: registry.FigureSpec
    name: str
    """Unique in its chapter, and safe in a file name."""
    title: str
    study: int
    figure: Figure


@dataclass(frozen=True, eq=False)
class Picture:
    """A `Drawing`, saved as the content of a file."""

    spec: registry.FigureSpec
    name: str
    title: str
    study: int
    content: bytes


def pictures(
    chapter: Chapter, specs: Iterable[registry.FigureSpec], suffix: str = "svg"
) -> list[Picture]:
    """Draw each of these figures that has something to show, and save it as "svg" or "pdf"."""
    with in_our_style(), warnings.catch_warnings():
        # An SVG holds text, which the browser sets in a font that has the glyph.
        if suffix == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
        return [
            Picture(d.spec, d.name, d.title, d.study, _saved(d.figure, suffix))
            for d in drawings(chapter, specs)
        ]


@contextmanager
def in_our_style() -> Iterator[None]:
    """Use our style inside this block, and none of the user's, which may pass names to TeX."""
    with matplotlib.style.context(["default", STYLE]):
        yield


def drawings(
    chapter: Chapter, specs: Iterable[registry.FigureSpec] | None = None
) -> Iterator[Drawing]:
    """Draw each of these figures that has something to show. The default is all of them."""
    for spec in registry.figures() if specs is None else specs:
        for subject in (
            spec.for_each(chapter) if spec.for_each else [registry.Subject("", "", None)]
        ):
            figure = spec.draw(chapter, subject.value) if spec.for_each else spec.draw(chapter)
            if figure is None:
                continue
            source = _source(chapter, subject.run_ids or list(chapter.subject.runs.run_id))
            lines = textwrap.fill(source, int(figure.get_figwidth() * 15))
            figure.suptitle(lines, x=0.005, ha="left", size=7, color="0.35")
            title = spec.title.format(subject.title) if spec.for_each else spec.title
            yield Drawing(spec, spec.name_for(subject), title, subject.study, figure)


def _source(chapter: Chapter, run_ids: Sequence[str]) -> str:
    """Name the study and the constraints of some runs, so that a figure can stand alone."""
    runs = chapter.results.runs.set_index("run_id").loc[list(run_ids) or slice(None)]
    studies = [short(study, 40) for study in runs.study.unique()]
    methods = runs.method.map(title_of).replace("", "not recorded")
    kinds = list(runs.form.map(readable_form).mask(runs.form == "", methods).unique())
    kinds = kinds if len(kinds) <= 5 else [*kinds[:4], f"{len(kinds) - 4} more"]
    text = f"{'Study' if len(studies) == 1 else 'Studies'}: {listed(studies, 3)}. "
    text += f"{'Constraint or method' if (runs.form == '').any() else 'Constraint'}: "
    return text + "; ".join(kinds) + marks.in_brackets(chapter.mark) + "."


def _saved(figure: Figure, suffix: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date" if suffix == "svg" else "CreationDate": None}
    figure.savefig(buffer, format=suffix, dpi=250, metadata=undated)
    return buffer.getvalue()
