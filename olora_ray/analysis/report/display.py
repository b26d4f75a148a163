"""Turn the registered tables into text for one chapter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from olora_ray.analysis.report import registry
from olora_ray.analysis.report.chapter import Chapter


@dataclass(frozen=True, eq=False)
class Table:
    """A table of one chapter, worded and rounded."""

    spec: registry.TableSpec
    title: str
    caption: str
    text: pd.DataFrame


def text_tables(
    chapter: Chapter, specs: Iterable[registry.TableSpec] | None = None
) -> Iterator[Table]:
    """Yield each of these tables that has rows. The default is all that are registered."""
    for spec in registry.tables() if specs is None else specs:
        rows = spec.shown_rows(chapter) if spec.shown_rows else chapter.frames[spec.name]
        if not rows.empty and not (text := spec.to_text(rows, chapter)).empty:
            title = f"{spec.title} (generated data)" if chapter.generated else spec.title
            caption = spec.caption(chapter) if callable(spec.caption) else spec.caption
            yield Table(spec, title, caption, text)
