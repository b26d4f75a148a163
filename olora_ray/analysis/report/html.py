"""The report as one HTML page that needs no other file, no script and no network."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from olora_ray.analysis.formats import as_csv, is_numeric
from olora_ray.analysis.report import answer, registry
from olora_ray.analysis.report.chapter import Chapter, chapters
from olora_ray.analysis.report.display import subjects_of, text_tables
from olora_ray.analysis.report.next_steps import next_steps
from olora_ray.analysis.report.notes import notes, notes_on
from olora_ray.analysis.report.studies import ReportedStudy
from olora_ray.analysis.report.terms import Glossary, Term
from olora_ray.analysis.report.usage import usage
from olora_ray.analysis.report.wording import count
from olora_ray.analysis.results import Results
from olora_ray.domain import marks
from olora_ray.store.files import FORMAT

_MOST_COLUMNS = 11
"""A table with more columns is continued below itself, since it would not fit a sheet of A4."""
_MOST_FAILURES = 10


@dataclass(frozen=True)
class _File:
    """A file that the reader can save from the page."""

    name: str
    title: str
    content: bytes

    @property
    def address(self) -> str:
        kind = "image/svg+xml" if self.name.endswith(".svg") else "text/csv;charset=utf-8"
        return f"data:{kind};base64,{base64.b64encode(self.content).decode()}"


@dataclass(eq=False)
class _Item:
    """A table or a figure on the page."""

    spec: registry.Entry
    study: int
    file: _File
    caption: str
    grids: list[pd.DataFrame] = field(default_factory=list)
    """The parts of a table. A figure has none."""
    others: list[_File] = field(default_factory=list)
    """The same figure for other orders or sweeps."""

    @property
    def words(self) -> str:
        cells = (text for grid in self.grids for text in {*grid, *grid.to_numpy().flat})
        return "\n".join([self.file.title, self.caption, *cells])


def render(results: Results) -> str:
    """Write the page for every set-up of the results."""
    return page(results, chapters(results))


def page(results: Results, parts: Sequence[Chapter]) -> str:
    """Write the page for some chapters."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("olora_ray.analysis.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": count, "with_links": _with_links, "by_flag": _by_flag}
    environment.tests["numeric"] = is_numeric
    return environment.get_template("page.html").render(
        chapters=[_contents(chapter) for chapter in parts],
        new_terms=Glossary().new_in,
        damaged=results.damaged,
        other_studies=registry.OTHER_STUDIES,
        last_section=registry.RESULTS,
        most_failures=_MOST_FAILURES,
        format=FORMAT,
    )


def _contents(chapter: Chapter) -> dict[str, object]:
    items = sorted([*_tables(chapter), *_figures(chapter)], key=lambda item: item.spec.sort_key)
    sections: dict[registry.Section, list[_Item]] = {registry.RESULTS: []}
    sections |= {registry.OTHER_STUDIES: []} if len(chapter.studies) > 1 else {}
    for item in items:
        if item.study == 0:
            sections.setdefault(item.spec.section, []).append(item)
    runs = chapter.results.runs.join(chapter.names, on="run_id")
    subject, *others = (_told(study) for study in chapter.studies)
    for number, told in enumerate(others, 1):
        told |= {"parts": [item for item in items if item.study == number]}
        told |= {"notes": notes_on(chapter.studies[number])}
    return {
        "setup": chapter.setup,
        "warning": marks.SENTENCES.get(chapter.mark),
        "subject": subject | {"parts": sections.pop(registry.OPENING, []), "notes": notes(chapter)},
        "steps": next_steps([chapter.subject]),
        "others": others,
        "sections": dict(sorted(sections.items())),
        "colours": {name: look.color for name, look in chapter.looks.items()},
        "files": list(_linked(chapter)),
        "statuses": runs.status.value_counts().to_dict(),
        "failures": list(runs[runs.status == "failed"].fillna({"error": ""}).itertuples()),
    }


def _told(study: ReportedStudy) -> dict[str, object]:
    return {
        "name": study.name,
        "scope": answer.scope(study),
        "sentences": answer.answer_of(study),
        "use": usage(study),
    }


def _tables(chapter: Chapter) -> Iterator[_Item]:
    specs = [spec for spec in registry.tables() if spec.is_on_page(chapter)]
    for table in text_tables(chapter, specs):
        file = _File(f"{table.name}.csv", table.title, as_csv(table.rows).encode())
        first, *rest = table.text.columns
        starts = range(0, max(len(rest), 1), _MOST_COLUMNS - 1)
        grids = [table.text[[first, *rest[at:][: _MOST_COLUMNS - 1]]] for at in starts]
        yield _Item(table.spec, table.study, file, table.caption, grids)


def _figures(chapter: Chapter) -> list[_Item]:
    from olora_ray.analysis.report.drawing import pictures  # matplotlib takes a second to import.

    items: dict[object, _Item] = {}
    for picture in pictures(chapter, [s for s in registry.figures() if s.is_on_page(chapter)]):
        file = _File(f"{picture.name}.svg", picture.title, picture.content)
        key = picture.name if chapter.chosen else (picture.spec.name, picture.study)
        if key in items:
            items[key].others.append(file)
        else:
            items[key] = _Item(picture.spec, picture.study, file, picture.spec.caption)
    return list(items.values())


def _linked(chapter: Chapter) -> Iterator[_File]:
    """Yield the tables that are too long to read, as files."""
    for spec in registry.tables():
        for subject in subjects_of(spec, chapter) if spec.is_linked else ():
            if len(rows := subject.value):
                yield _File(f"{spec.name}.csv", spec.title, as_csv(rows).encode())


def _by_flag(command: str) -> list[str]:
    """Split a command where a line may break."""
    return re.split(r" (?=--)", command)


def _with_links(paragraphs: Sequence[str], terms: Sequence[Term]) -> Iterator[Markup]:
    """Escape some paragraphs, and link the first use of each term to its meaning."""
    left = list(terms)
    for text in paragraphs:
        found = sorted((m.start(), -m.end(), term) for term in left if (m := term.find(text)))
        written, at = Markup(), 0
        for start, minus_end, term in found:
            if start >= at:
                link = Markup('{}<a class="term" href="#{}" title="{}">{}</a>')
                word = text[start:-minus_end]
                written += link.format(text[at:start], term.anchor, term.meaning, word)
                at = -minus_end
                left.remove(term)
        yield written + escape(text[at:])
