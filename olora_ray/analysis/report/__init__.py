"""The report: as text for a terminal, one HTML page, JSON, and files of tables and figures.

The commands use the names exported here. `registry.py` says how to add a table or a figure.
"""

from olora_ray.analysis.report.answer import sentences
from olora_ray.analysis.report.chapter import Chapter, chapters
from olora_ray.analysis.report.exports import as_json, figure_files, table_files
from olora_ray.analysis.report.html import page, render
from olora_ray.analysis.report.text import (
    conclusion,
    everything,
    terminal,
)

__all__ = [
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
