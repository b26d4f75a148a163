"""Turn the registered tables into text for one chapter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.domain import marks


@dataclass(frozen=True, eq=False)
class Table:
    """A table of one chapter, worded and rounded."""

    spec: registry.TableSpec
    name: str
    """Unique in its chapter, and safe in a file name."""
    title: str
    caption: str
    text: pd.DataFrame
    rows: pd.DataFrame
    """What `text` was made of, unrounded."""
    study: int


def text_tables(
    chapter: Chapter, specs: Iterable[registry.TableSpec] | None = None
) -> Iterator[Table]:
    """Yield each of these tables that has rows. The default is all that are registered."""
    for spec in registry.tables() if specs is None else specs:
        for subject in subjects_of(spec, chapter):
            rows = subject.value
            if rows.empty or (text := spec.to_text(rows, chapter)).empty:
                continue
            title = spec.title.format(subject.title) if spec.for_each else spec.title
            title += marks.in_brackets(chapter.mark)
            caption = spec.caption(rows, chapter) if callable(spec.caption) else spec.caption
            yield Table(spec, spec.name_for(subject), title, caption, text, rows, subject.study)


def subjects_of(spec: registry.TableSpec, chapter: Chapter) -> Iterable[registry.Subject]:
    """List the times that a table appears in a chapter, each with its rows."""
    if spec.for_each:
        return spec.for_each(chapter)
    frames = chapter.named_frames if spec.by_name else chapter.frames
    return [registry.Subject("", "", frames[spec.name])]
