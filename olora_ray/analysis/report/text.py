"""The report as text for a terminal."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from functools import partial

import pandas as pd

from olora_ray.analysis import formats
from olora_ray.analysis.report import answer, registry
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.next_steps import Step, next_steps
from olora_ray.analysis.report.notes import notes, notes_on
from olora_ray.analysis.report.studies import Ablation, ReportedStudy
from olora_ray.analysis.report.usage import usage
from olora_ray.analysis.report.wording import count, listed
from olora_ray.domain import marks
from olora_ray.utils.text import printable, short

_WIDTH, _LINES = 100, 48
"""The size of two screens."""
_SPARED = ("notes", "seeds", "learning", "forgetting")
"""The columns that the opening table loses, in this sequence, until it fits the screen."""
_SHORTEST_NAME = 28


def terminal(chapters: Sequence[Chapter]) -> str:
    """Write the answer for the latest set-up with its table, on at most two screens."""
    if not chapters:
        return "No run has ended here yet."
    chapter, *others = chapters
    lines = [*_heading(chapter), *_bullets([*answer.sentences(chapter), *notes(chapter)])]
    lines += _use(chapter.subject, most=1)
    opening = [spec for spec in registry.tables() if spec.section == registry.OPENING]
    for table in text_tables(chapter, opening):
        lines += [
            "",
            *_wrapped(table.title),
            *formats.as_terminal(_narrowed(table.text)).split("\n"),
        ]
        lines += _wrapped(table.caption)
    ending = ["", "The rest: --all here, --html FILE for a page with figures, or --json."]
    if studies := [short(study.name, 30) for study in chapter.studies[1:]]:
        ending += _wrapped(
            f"It has other studies, which --study NAME picks out: {listed(studies)}."
        )
    if others:
        more = f"It has {count(len(others), 'more set-up')}, which --study NAME can pick out."
        if old := next((why for one in others for why in one.results.runs.outdated if why), None):
            more += f" Some runs stand apart because they used {old}."
        ending += _wrapped(more)
    step = ["", *_steps(next_steps([chapter.subject])[:1])]
    if len(step) > 1 and _height([*lines, *step, *ending]) <= _LINES:
        lines += step
    while _height([*lines, *ending]) > _LINES:
        lines.pop()
    return "\n".join([*lines, *ending])


def everything(chapters: Sequence[Chapter]) -> str:
    """Write the answer of every study, and the main tables of every set-up."""
    blocks = []
    for chapter in chapters:
        tables = list(text_tables(chapter, [t for t in registry.tables() if t.in_terminal]))
        for number, study in enumerate(chapter.studies):
            lines = _wrapped(_scope(study)) if number else _heading(chapter)
            lines += _bullets(
                [*answer.answer_of(study), *(notes_on(study) if number else notes(chapter))]
            )
            blocks.append("\n".join([*lines, *_use(study), *_steps(next_steps([study]))]))
            blocks += [
                "\n".join(
                    [printable(t.title), formats.as_terminal(t.text), *_wrapped(t.caption, 9)]
                )
                for t in tables
                if t.study == number
            ]
    return "\n\n".join(blocks) or terminal(chapters)


def conclusion(chapter: Chapter) -> str:
    """Write what a study prints when it ends. A search has said how to replay its winner."""
    study = chapter.subject
    lines = [marks.SENTENCES[chapter.mark]] if chapter.mark else []
    lines += _bullets([*answer.sentences(chapter), *notes(chapter)])
    lines += _use(study) if isinstance(study, Ablation) else []
    return "\n".join([*lines, *_steps(next_steps([study])[:1])])


def _heading(chapter: Chapter) -> list[str]:
    setup = _wrapped(chapter.setup, 2)
    lines = [*setup, "=" * max(map(len, setup), default=0), *_wrapped(_scope(chapter.subject), 2)]
    return [*lines, marks.SENTENCES[chapter.mark]] if chapter.mark else lines


def _scope(study: ReportedStudy) -> str:
    return f"Study {study.name}: {answer.scope(study)}"


def _use(study: ReportedStudy, most: int | None = None) -> list[str]:
    if (use := usage(study)) is None:
        return []
    return [*_wrapped(f"Settings to use: {use.settings}"), *_commands(use.commands[:most])]


def _steps(steps: Iterable[Step]) -> list[str]:
    return [
        line
        for step in steps
        for line in (*_wrapped(f"{step.purpose} {step.cost}", 4), *_commands(step.commands))
    ]


def _commands(commands: Iterable[str]) -> list[str]:
    # A command stays whole, so that it can be pasted, and the terminal wraps it.
    return [f"  {printable(command)}" for command in commands]


def _bullets(texts: Iterable[str]) -> list[str]:
    return [line for text in texts for line in _wrapped(f"- {text}", 6, "  ")]


def _wrapped(text: str, most: int = 4, indent: str = "") -> list[str]:
    return textwrap.wrap(
        printable(text), _WIDTH, subsequent_indent=indent, max_lines=most, break_on_hyphens=False
    )


def _height(lines: list[str]) -> int:
    return sum(max(math.ceil(len(line) / _WIDTH), 1) for line in lines)


def _narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that matter least and cut long names, until the table fits the screen."""

    def excess() -> int:
        return max(map(len, formats.as_terminal(table).splitlines())) - _WIDTH

    table = table.apply(lambda c: c.str.replace(" to ", ", ") if formats.is_numeric(c) else c)
    for name in _SPARED:
        table = table.drop(columns=name, errors="ignore") if excess() > 0 else table
    names, *_ = table
    whole = table[names]
    while True:
        table[names] = whole
        room = max(whole.str.len().max() - max(excess(), 0), _SHORTEST_NAME)
        table[names] = whole.map(partial(short, most=room))
        if excess() <= 0:
            return table
        table = table.iloc[:, :-1].copy()
