"""The report as one HTML page that needs no other file, no script and no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2

from olora_ray.analysis.formats import is_numeric
from olora_ray.analysis.report import answer, display
from olora_ray.analysis.report.chapter import Chapter, chapters
from olora_ray.analysis.report.wording import count
from olora_ray.analysis.results import Results
from olora_ray.store.files import FORMAT


@dataclass(frozen=True)
class _Section:
    title: str
    lead: str
    items: str
    """`figure:KIND`, `table:NAME`, or `folded:NAME` for a table that starts closed."""


_SECTIONS = [
    _Section("Along each sweep", "", "figure:sweep folded:trends"),
    _Section(
        "Results",
        "",
        "table:paper_table table:summary table:watched folded:watched_by_subject table:evaluated "
        "figure:matrix figure:curves figure:front figure:schedule",
    ),
    _Section(
        "Paired effects",
        "Both sides of a pair had the same seed, and so the same data order and initial weights. "
        "Intervals are 95% t-intervals over orders and seeds.",
        "figure:comparisons folded:comparisons figure:effects folded:effects "
        "figure:effects-by-position folded:effects_by_position "
        "figure:effects-by-task folded:effects_by_task",
    ),
    _Section(
        "Search and cost",
        "",
        "figure:tree figure:transfer folded:transfer figure:compute table:compute",
    ),
    _Section(
        "Correlations",
        "Nothing in this section is a controlled comparison. It suggests what to ablate next.",
        "figure:interference folded:interference figure:predictors table:predictors "
        "table:forecast_lead table:importances",
    ),
    _Section(
        "Modules and memory",
        "",
        "table:additions table:internals figure:fusion figure:experts figure:routing "
        "figure:skills figure:retrieval figure:curriculum folded:curriculum",
    ),
    _Section(
        "Inside the runs", "", "figure:loss-terms figure:loss-change figure:drift folded:runs"
    ),
]


def render(results: Results) -> str:
    return page(results, chapters(results))


def page(results: Results, parts: Sequence[Chapter]) -> str:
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
    from olora_ray.analysis.report.figures import pictures  # matplotlib takes a second to import.

    drawn, tables = pictures(chapter), display.tables(chapter)
    sections = []
    for section in _SECTIONS:
        items: list[tuple[str, object]] = []
        for kind, name in (item.split(":") for item in section.items.split()):
            if kind == "figure":
                own = [picture for picture in drawn if picture.kind == name]
                shown = len(own) if chapter.chosen else 2 if name == "sweep" else 1
                items += [("figure", picture) for picture in own[:shown]]
                items += [("folded figure", picture) for picture in own[shown:]]
            elif name in tables:
                items.append((kind, tables[name]))
        if items:
            sections.append({"title": section.title, "lead": section.lead, "parts": items})
    runs = chapter.results.runs
    return {
        "setup": chapter.setup,
        "generated": chapter.generated,
        "studies": list(runs.study.unique()),
        "statuses": runs.status.value_counts().to_dict(),
        "sentences": answer.sentences(chapter),
        "notes": answer.notes(chapter),
        "figure": next((picture for picture in drawn if picture.kind == "answer"), None),
        "table": tables.get("main_effects"),
        "more_seeds": answer.more_seeds(chapter),
        "failures": list(runs[runs.status == "failed"].fillna({"error": ""}).itertuples()),
        "sections": sections,
    }
