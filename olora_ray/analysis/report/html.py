"""The report as one HTML page that needs no other file, no script and no network."""

import base64
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import jinja2

from olora_ray.analysis.formats import is_numeric
from olora_ray.analysis.report import answer, registry
from olora_ray.analysis.report.chapter import Chapter, chapters
from olora_ray.analysis.report.display import text_tables
from olora_ray.analysis.report.notes import notes
from olora_ray.analysis.report.seed_command import more_seeds
from olora_ray.analysis.report.wording import count
from olora_ray.analysis.results import Results
from olora_ray.store.files import FORMAT


class _Item(NamedTuple):
    """A table or a figure on the page."""

    spec: registry.Entry
    kind: str
    content: object
    folded: bool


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
    environment.filters |= {
        "base64": lambda content: base64.b64encode(content).decode(),
        "count": count,
    }
    environment.tests["numeric"] = is_numeric
    return environment.get_template("page.html").render(
        chapters=[_contents(chapter) for chapter in parts],
        damaged=results.damaged,
        generated=answer.GENERATED,
        format=FORMAT,
    )


def _contents(chapter: Chapter) -> dict[str, object]:
    runs, sections = chapter.results.runs, _sections(chapter)
    return {
        "setup": chapter.setup,
        "generated": chapter.generated,
        "studies": list(runs.study.unique()),
        "statuses": runs.status.value_counts().to_dict(),
        "sentences": answer.sentences(chapter),
        "notes": notes(chapter),
        "opening": sections.pop(registry.OPENING, []),
        "more_seeds": more_seeds(chapter),
        "failures": list(runs[runs.status == "failed"].fillna({"error": ""}).itertuples()),
        "sections": sections,
    }


def _sections(chapter: Chapter) -> dict[registry.Section, list[_Item]]:
    """Return the sections that have something to show, with their tables and figures."""
    from olora_ray.analysis.report.drawing import pictures  # matplotlib takes a second to import.

    items = [_Item(table.spec, "table", table, table.spec.folded) for table in text_tables(chapter)]
    drawn = Counter[str]()
    for picture in pictures(chapter):
        drawn[picture.spec.name] += 1
        folded = drawn[picture.spec.name] > picture.spec.unfolded and not chapter.chosen
        items.append(_Item(picture.spec, "figure", picture, folded))
    sections: dict[registry.Section, list[_Item]] = {}
    for item in sorted(items, key=lambda item: item.spec.sort_key):
        sections.setdefault(item.spec.section, []).append(item)
    return sections
