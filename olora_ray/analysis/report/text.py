"""The report as text for a terminal."""

import math
import textwrap
from collections.abc import Sequence
from functools import partial

import pandas as pd

from olora_ray.analysis import formats
from olora_ray.analysis.report import answer, registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.notes import notes
from olora_ray.analysis.report.seed_command import more_seeds
from olora_ray.analysis.report.wording import MARKS, count
from olora_ray.utils.text import printable, short

_WIDTH, _LINES = 100, 48
"""The size of two screens."""
_SHORT_TABLES = ("main_effects", "summary", "runs")
"""The short report shows the first of these tables that has rows."""


def terminal(chapters: Sequence[Chapter]) -> str:
    """Write the answer for the latest set-up, and as much of one table as fits on two screens."""
    if not chapters:
        return "No run has ended here yet."
    chapter, *others = chapters
    ending = ["", "The rest: --all here, --html FILE for a page with figures, or --json."]
    if others:
        more = f"It has {count(len(others), 'more set-up')}, which --study NAME can pick out."
        if old := next((why for one in others for why in one.results.runs.outdated if why), None):
            more += f" Some runs stand apart because they used {printable(old)}."
        ending += textwrap.wrap(more, _WIDTH, max_lines=3)
    table = next(
        text_tables(chapter, [t for t in registry.tables() if t.name in _SHORT_TABLES]), None
    )
    if table and not chapter.headline.empty:
        ending[:0] = [MARKS.format(margin=chapter.results.margin), *_next_step(chapter)]
    # A command stays whole, so that it can be pasted, and the terminal wraps it.
    room = _LINES - sum(max(math.ceil(len(line) / _WIDTH), 1) for line in ending)
    lines = _opening(chapter)[: max(room - 6, 1)]
    if table:
        rows = max(room - len(lines) - 4, 2)
        shown = table.text if len(table.text) <= rows else table.text.head(rows - 1)
        lines += ["", table.title, *formats.as_terminal(_narrowed(shown)).splitlines()]
        if left_out := len(table.text) - len(shown):
            lines.append(f"… and {count(left_out, 'more row')}")
    return "\n".join([*lines, *ending])


def everything(chapters: Sequence[Chapter]) -> str:
    """Write the answer and the main tables of every set-up."""
    blocks = []
    for chapter in chapters:
        blocks.append("\n".join(_opening(chapter)))
        blocks += [printable(": ".join(pair)) for pair in more_seeds(chapter)]
        for table in text_tables(chapter, [t for t in registry.tables() if t.in_terminal]):
            note = textwrap.fill(table.caption, _WIDTH)
            blocks.append(f"{table.title}\n{formats.as_terminal(table.text)}\n{note}")
    return "\n\n".join(blocks) or terminal(chapters)


def conclusion(chapter: Chapter) -> str:
    """Write what a study prints when it ends."""
    return "\n".join([*_sentences(chapter), *_next_step(chapter)])


def _next_step(chapter: Chapter) -> list[str]:
    pairs = more_seeds(chapter)[:1]
    return [printable(line) for what, how in pairs for line in (f"{what}:", f"  {how}")]


def _opening(chapter: Chapter) -> list[str]:
    setup = textwrap.wrap(printable(chapter.setup), _WIDTH, max_lines=2)
    return [*setup, "=" * max(map(len, setup), default=0), *_sentences(chapter)]


def _sentences(chapter: Chapter) -> list[str]:
    lines = [answer.GENERATED] if chapter.generated else []
    for text in (*answer.sentences(chapter), *notes(chapter)):
        item = f"- {printable(text)}"
        lines += textwrap.wrap(item, _WIDTH, subsequent_indent="  ", max_lines=5)
    return lines


def _narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """Cut long texts, and then drop columns from the right, until the table fits the screen."""

    def excess() -> int:
        return max(map(len, formats.as_terminal(table).splitlines())) - _WIDTH

    table = table.drop(columns=["seeds needed", "orders"], errors="ignore")
    table = table.map(
        lambda text: text.replace(" to ", ", ") if text.endswith(tuple("*=?")) else text
    )
    while excess() > 0:
        texts = [name for name in table if not formats.is_numeric(table[name])]
        widest = max(texts, key=lambda name: table[name].str.len().max(), default=None)
        width = table[widest].str.len().max() if widest else 0
        if width > 28:
            table[widest] = table[widest].map(partial(short, most=max(width - excess(), 28)))
        else:
            table = table.iloc[:, :-1]
    return table
