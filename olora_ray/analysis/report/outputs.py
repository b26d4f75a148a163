"""The report for a terminal, for a program, and as files for a paper."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from functools import partial

import pandas as pd

from olora_ray.analysis import formats
from olora_ray.analysis.report import answer, display
from olora_ray.analysis.report.chapter import FRAMES, Chapter
from olora_ray.analysis.report.wording import MARKS, count
from olora_ray.analysis.results import Results
from olora_ray.store.files import FORMAT
from olora_ray.utils.text import short

_IN_FULL = [
    *("main_effects", "paper_table", "summary", "watched", "evaluated", "trends", "comparisons"),
    *("effects", "transfer", "compute", "runs"),
]
_WIDTH, _LINES = 100, 48
"""Two screens."""


def terminal(chapters: Sequence[Chapter]) -> str:
    """The answer for the latest set-up, and as much of one table as fits on two screens."""
    if not chapters:
        return "No run has ended here yet."
    chapter, *others = chapters
    ending = ["", "The rest: --all here, --html FILE for a page with figures, or --json."]
    if others:
        more = f"It has {count(len(others), 'more set-up')}, which --study NAME can pick out."
        if old := next((why for one in others for why in one.results.runs.outdated if why), None):
            more += f" Some runs stand apart because they used {formats.printable(old)}."
        ending += textwrap.wrap(more, _WIDTH, max_lines=3)
    table = next(iter(display.tables(chapter, ["main_effects", "summary", "runs"]).values()), None)
    if table and not chapter.headline.empty:
        ending[:0] = [MARKS.format(margin=chapter.results.margin), *_next_step(chapter)]
    # A command stays whole, so that it can be pasted, and the terminal wraps it.
    room = _LINES - sum(-(-len(line) // _WIDTH) or 1 for line in ending)
    lines = _opening(chapter)[: max(room - 6, 1)]
    if table:
        rows = max(room - len(lines) - 4, 2)
        shown = table.cells if len(table.cells) <= rows else table.cells.head(rows - 1)
        lines += ["", table.title, *formats.as_terminal(_narrowed(shown)).splitlines()]
        if left_out := len(table.cells) - len(shown):
            lines.append(f"… and {count(left_out, 'more row')}")
    return "\n".join([*lines, *ending])


def everything(chapters: Sequence[Chapter]) -> str:
    """The answer and the main tables of every set-up."""
    blocks = []
    for chapter in chapters:
        blocks.append("\n".join(_opening(chapter)))
        blocks += [formats.printable(": ".join(pair)) for pair in answer.more_seeds(chapter)]
        for table in display.tables(chapter, _IN_FULL).values():
            note = textwrap.fill(table.note, _WIDTH)
            blocks.append(f"{table.title}\n{formats.as_terminal(table.cells)}\n{note}")
    return "\n\n".join(blocks) or terminal(chapters)


def conclusion(chapter: Chapter) -> str:
    """What a study prints when it ends."""
    return "\n".join([*_sentences(chapter), *_next_step(chapter)])


def _next_step(chapter: Chapter) -> list[str]:
    pairs = answer.more_seeds(chapter)[:1]
    return [formats.printable(line) for what, how in pairs for line in (f"{what}:", f"  {how}")]


def _opening(chapter: Chapter) -> list[str]:
    setup = textwrap.wrap(formats.printable(chapter.setup), _WIDTH, max_lines=2)
    return [*setup, "=" * max(map(len, setup), default=0), *_sentences(chapter)]


def _sentences(chapter: Chapter) -> list[str]:
    lines = [answer.GENERATED] * chapter.generated
    for text in (*answer.sentences(chapter), *answer.notes(chapter)):
        item = f"- {formats.printable(text)}"
        lines += textwrap.wrap(item, _WIDTH, subsequent_indent="  ", max_lines=5)
    return lines


def _narrowed(cells: pd.DataFrame) -> pd.DataFrame:
    """Columns are cut, or dropped from the right, until the table fits the screen."""

    def excess() -> int:
        return max(map(len, formats.as_terminal(cells).splitlines())) - _WIDTH

    cells = cells.drop(columns=["seeds needed", "orders"], errors="ignore")
    cells = cells.map(
        lambda text: text.replace(" to ", ", ") if text.endswith(tuple("*=?")) else text
    )
    while excess() > 0:
        texts = [name for name in cells if not formats.is_numeric(cells[name])]
        widest = max(texts, key=lambda name: cells[name].str.len().max(), default=None)
        width = cells[widest].str.len().max() if widest else 0
        if width > 28:
            cells[widest] = cells[widest].map(partial(short, most=max(width - excess(), 28)))
        else:
            cells = cells.iloc[:, :-1]
    return cells


def as_json(results: Results, chapters: Sequence[Chapter]) -> str:
    """One object with the sentences and every frame as a list of rows. Missing is null."""
    answers = [
        {
            "setup": chapter.setup,
            "generated": chapter.generated,
            "sentences": answer.sentences(chapter),
            "notes": answer.notes(chapter),
            "more_seeds": [
                {"for": what, "command": command} for what, command in answer.more_seeds(chapter)
            ],
        }
        for chapter in chapters
    ]
    frames: dict[str, list[object]] = {name: [] for name in FRAMES}
    for chapter in chapters:
        for name, rows in _frames(chapter, diagnostics=bool(chapter.chosen)).items():
            frames.setdefault(name, []).extend(json.loads(rows.to_json(orient="records")))
    record = {"format": FORMAT, "answers": answers, **frames, "damaged": results.damaged}
    return json.dumps(record, indent=1)


def table_files(chapters: Sequence[Chapter], suffix: str) -> Iterator[tuple[str, bytes]]:
    """CSV holds the frames unrounded; Markdown and LaTeX hold the tables as the page has them."""
    for prefix, chapter in _prefixed(chapters):
        if suffix == "csv":
            frames = _frames(chapter, diagnostics=True)
            texts = {name: formats.as_csv(rows) for name, rows in frames.items() if not rows.empty}
        else:
            write, heading = {
                "md": (formats.as_markdown, "**{}**\n\n"),
                "tex": (formats.as_latex, "% {}. Needs booktabs and graphicx.\n"),
            }[suffix]
            mark = "generated data" if chapter.generated else ""
            texts = {
                # The mark is a column, so that it goes wherever the table is pasted.
                name: heading.format(table.title)
                + write(table.cells.assign(data=mark) if mark else table.cells)
                for name, table in display.tables(chapter).items()
            }
        yield from ((f"{prefix}{name}.{suffix}", text.encode()) for name, text in texts.items())


def figure_files(chapters: Sequence[Chapter], suffix: str) -> Iterator[tuple[str, bytes]]:
    from olora_ray.analysis.report.figures import pictures  # matplotlib takes a second to import.

    for prefix, chapter in _prefixed(chapters):
        for picture in pictures(chapter, suffix):
            yield f"{prefix}{picture.name}.{suffix}", picture.content


def _prefixed(chapters: Sequence[Chapter]) -> Iterator[tuple[str, Chapter]]:
    for number, chapter in enumerate(chapters, 1):
        yield f"setup{number}-" if len(chapters) > 1 else "", chapter


def _frames(chapter: Chapter, *, diagnostics: bool) -> dict[str, pd.DataFrame]:
    found = [chapter.diagnostics(stream) for stream in chapter.streams] if diagnostics else []
    extra = {name: pd.concat([one[name] for one in found]) for name in (found[0] if found else ())}
    extra |= {} if chapter.compared is None else {"compare": chapter.compared}
    return {name: chapter.frames[name] for name in FRAMES} | extra
