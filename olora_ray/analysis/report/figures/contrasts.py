"""Figures of paired runs."""

import pandas as pd
from matplotlib.figure import Figure

from olora_ray.analysis.frames import preferred
from olora_ray.analysis.report import registry, wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.figures.estimates import forest_plot
from olora_ray.analysis.report.selection import headline_metrics, one_split
from olora_ray.analysis.tables.contrasts import ALL_ORDERS


@registry.figure(
    "answer",
    title="What each setting did",
    caption="Means with 95% intervals. For forgetting, left is better; for the others, right. A "
    "† marks minus backward transfer in its place.",
    section=registry.OPENING,
    place=1,
)
def answer(chapter: Chapter) -> Figure | None:
    return _paired(chapter.headline, chapter.pairs)


@registry.figure(
    "comparisons",
    title="Paired runs",
    caption="Each schedule minus its reference on the same seed. For forgetting, left is "
    "better. A † marks minus backward transfer in its place.",
    section=registry.PAIRED,
    place=1,
)
def comparisons(chapter: Chapter) -> Figure | None:
    rows = one_split(chapter.frames["comparisons"], ["study", "label", "against"])
    if chapter.compared is not None or rows.empty:
        return None
    rows = rows[preferred(rows.task_order == ALL_ORDERS, [rows.study, rows.label, rows.against])]
    return _paired(headline_metrics(rows), chapter.pairs)


def _paired(rows: pd.DataFrame, pairs: pd.DataFrame) -> Figure | None:
    if rows.empty:
        return None
    rows = wording.in_three_columns(rows)
    keys = [*wording.CONTRAST, "split", "stored_metric", "task_order"]
    pairs = rows[[*keys, "name", "metric", "sign"]].merge(
        pairs.rename(columns={"metric": "stored_metric"})
    )
    pairs = pairs.assign(difference=pairs.difference * pairs.sign)
    return forest_plot(rows.assign(effect=rows.difference), "metric", wording.METRIC_NAMES, pairs)
