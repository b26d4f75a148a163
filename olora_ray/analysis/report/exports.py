"""The report as JSON for a program, and as files of tables and figures for a paper."""

import json
from collections.abc import Iterator, Sequence

import pandas as pd

from olora_ray.analysis import formats
from olora_ray.analysis.report import answer, registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.next_steps import next_steps
from olora_ray.analysis.report.notes import notes
from olora_ray.analysis.report.usage import usage
from olora_ray.analysis.results import Results
from olora_ray.domain import marks
from olora_ray.store.files import FORMAT


def as_json(results: Results, chapters: Sequence[Chapter]) -> str:
    """Write one object with the sentences, and every frame as a list of rows. Missing is null."""
    answers = [
        {
            "setup": chapter.setup,
            "generated": chapter.mark == marks.GENERATED,
            "mark": chapter.mark,
            "study": chapter.subject.name,
            "sentences": answer.sentences(chapter),
            "use": (use := usage(chapter.subject)) and use._asdict(),
            "notes": notes(chapter),
            "more_seeds": [
                {
                    "study": step.study,
                    "for": step.purpose,
                    "command": " && ".join(step.commands),
                    "hours": None if pd.isna(step.hours) else step.hours,
                    "hardware": step.hardware,
                    "changes_answer": step.changes_answer,
                }
                for step in next_steps(chapter.studies)
            ],
        }
        for chapter in chapters
    ]
    frames: dict[str, list[object]] = {name: [] for name in registry.frames()}
    for chapter in chapters:
        for name, rows in _frames(chapter, diagnostics=bool(chapter.chosen)).items():
            frames.setdefault(name, []).extend(json.loads(rows.to_json(orient="records")))
    record = {"format": FORMAT, "answers": answers, **frames, "damaged": results.damaged}
    return json.dumps(record, indent=1)


def table_files(chapters: Sequence[Chapter], suffix: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each table's file.

    CSV holds the frames unrounded. Markdown and LaTeX hold the tables as the page shows them.
    """
    for prefix, chapter in _prefixed(chapters):
        if suffix == "csv":
            frames = _frames(chapter, diagnostics=True)
            texts = {name: formats.as_csv(rows) for name, rows in frames.items() if not rows.empty}
        else:
            write, heading = {
                "md": (formats.as_markdown, "**{}**\n\n"),
                "tex": (formats.as_latex, "% {}. Needs booktabs and graphicx.\n"),
            }[suffix]
            mark = chapter.mark
            texts = {
                # The mark is a column, so that it goes wherever the table is pasted.
                table.name: heading.format(table.title)
                + write(table.text.assign(data=mark) if mark else table.text)
                for table in text_tables(chapter)
            }
        yield from ((f"{prefix}{name}.{suffix}", text.encode()) for name, text in texts.items())


def figure_files(chapters: Sequence[Chapter], suffix: str) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each figure's file."""
    from olora_ray.analysis.report.drawing import pictures  # matplotlib takes a second to import.

    for prefix, chapter in _prefixed(chapters):
        for picture in pictures(chapter, registry.figures(), suffix):
            yield f"{prefix}{picture.name}.{suffix}", picture.content


def _prefixed(chapters: Sequence[Chapter]) -> Iterator[tuple[str, Chapter]]:
    """Yield each chapter with the prefix that keeps its files apart from the others'."""
    for number, chapter in enumerate(chapters, 1):
        yield f"setup{number}-" if len(chapters) > 1 else "", chapter


def _frames(chapter: Chapter, *, diagnostics: bool) -> dict[str, pd.DataFrame]:
    """Return the registered frames, and those that depend on the chapter's subject."""
    found = [chapter.diagnostics(order) for order in chapter.featured_orders] if diagnostics else []
    extra = {name: pd.concat([one[name] for one in found]) for name in (found[0] if found else ())}
    if chapter.comparison and chapter.comparison.compared is not None:
        extra["compare"] = chapter.comparison.compared
    for spec in registry.tables():
        if spec.for_each and spec.name not in registry.frames():
            parts = [subject.value for subject in spec.for_each(chapter)]
            extra[spec.name] = pd.concat(parts) if parts else pd.DataFrame()
    return {name: chapter.frames[name] for name in registry.frames()} | extra
