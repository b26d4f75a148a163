"""The report: as text for a terminal, one HTML page, JSON, and files of tables and figures."""

from olora_ray.analysis.report.answer import GENERATED, sentences
from olora_ray.analysis.report.chapter import Chapter, chapters
from olora_ray.analysis.report.html import page, render
from olora_ray.analysis.report.outputs import (
    as_json,
    conclusion,
    everything,
    figure_files,
    table_files,
    terminal,
)

__all__ = [
    "GENERATED",
    "Chapter",
    "as_json",
    "chapters",
    "conclusion",
    "everything",
    "figure_files",
    "page",
    "render",
    "sentences",
    "table_files",
    "terminal",
]
