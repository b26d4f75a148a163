"""Tables of every pair of runs and every trend. The page has their gist in each study's table."""

from collections.abc import Iterator

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import interval_columns, text_table, words
from olora_ray.analysis.report.registry import RESULTS, Subject, frame, table
from olora_ray.analysis.report.selection import headline_metrics, one_split
from olora_ray.analysis.tables.contrasts import comparisons, main_effects, trends
from olora_ray.analysis.tables.sweeps import sweeps

frame("sweeps", sweeps)
frame("main_effects", main_effects)


@table(
    "trends",
    trends,
    title="Trends along each sweep",
    caption="The change from the first value to the last, along a straight line through each "
    "seed's scores. The values are spaced evenly.",
    section=RESULTS,
    place=6,
    on_page=False,
    is_linked=True,
)
def _trends(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows, "sweep"), ["study", "sweep"])
    rows = rows.assign(metric=rows.metric.map(words))
    names = ["sweep", "task_order", "metric"]
    return text_table(rows, names, interval_columns(rows, "difference"), ["span", "study", "split"])


def _named_comparisons(chapter: Chapter) -> Iterator[Subject]:
    """Add the names of both sides to the rows of `comparisons`."""
    runs = chapter.results.runs.join(chapter.names, on="run_id")
    names = runs[~runs.searched].groupby(["study", "label"]).arm.last()
    rows = chapter.frames["comparisons"].join(names, on=["study", "label"])
    yield Subject("", "", rows.join(names.rename("minus"), on=["study", "against"]))


@table(
    "comparisons",
    comparisons,
    title="Paired runs",
    caption="Each arm minus another of the same order and seed, in points.",
    section=RESULTS,
    place=7,
    for_each=_named_comparisons,
    on_page=False,
    is_linked=True,
)
def _comparisons(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows), ["study", "label", "against"])
    rows = rows.sort_values(["study", "task_order"], kind="stable")
    rows = rows.assign(metric=rows.metric.map(words))
    names = ["arm", "minus", "task_order", "metric"]
    return text_table(rows, names, interval_columns(rows, "difference"), ["study", "split"])
