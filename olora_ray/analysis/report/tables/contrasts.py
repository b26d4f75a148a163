"""Tables of paired runs, and of the trends along sweeps."""

import pandas as pd

from olora_ray.analysis.report import wording
from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import MISSING, interval_columns, text_table, words
from olora_ray.analysis.report.registry import OPENING, PAIRED, SWEEPS, frame, table
from olora_ray.analysis.report.selection import headline_metrics, one_split
from olora_ray.analysis.tables.contrasts import comparisons, main_effects, trends
from olora_ray.analysis.tables.sweeps import sweeps

frame("sweeps", sweeps)


def _main_effects_caption(chapter: Chapter) -> str:
    return (
        f"Points, with 95% intervals. {wording.MARKS.format(margin=chapter.results.margin)} "
        "Verdicts are corrected for all contrasts of a study, so an interval may exclude 0 and "
        "earn none. A sweep has its trend within seeds, from its first value to its last. The "
        "seeds needed are for the first column. A † marks minus backward transfer in the place of "
        "forgetting."
    )


@table(
    "main_effects",
    main_effects,
    title="What each setting did",
    caption=_main_effects_caption,
    section=OPENING,
    place=2,
    shown_rows=lambda chapter: chapter.headline,
)
def _main_effects(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = wording.in_three_columns(rows)
    metrics = [name for name in wording.METRIC_NAMES if name in set(rows.metric)]
    lines = []
    for name, own in rows.groupby("name", sort=False):
        found = {row.metric: row for row in own.itertuples()}
        texts = {
            m: f"{wording.with_interval(r)} {wording.mark(r.verdict)}" for m, r in found.items()
        }
        first = next(found[metric] for metric in metrics if metric in found)
        needed = MISSING if pd.isna(first.seeds_needed) else wording.seeds_needed(first)
        lines.append(
            {"setting": name}
            | {wording.METRIC_NAMES[metric]: texts.get(metric, MISSING) for metric in metrics}
            | {"split": first.split, "orders": str(len(first.orders.split()))}
            | {"seeds": str(first.seeds)}
            | {"seeds needed": needed.removeprefix("about ")}
        )
    table = pd.DataFrame(lines)
    usual = {"split": "test", "orders": "1", "seeds needed": MISSING}
    return table.drop(columns=[name for name, text in usual.items() if (table[name] == text).all()])


@table(
    "trends",
    trends,
    title="Trends along each sweep",
    caption="The change from the first value to the last, along a straight line through each "
    "seed's scores. The values are spaced evenly.",
    section=SWEEPS,
    place=2,
    folded=True,
)
def _trends(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows, "sweep"), ["study", "sweep"])
    texts = ["study", "task_order", "sweep", "span", "split", "metric"]
    return text_table(
        rows.assign(metric=rows.metric.map(words)), texts, interval_columns(rows, "difference")
    )


@table(
    "comparisons",
    comparisons,
    title="Paired runs",
    caption="Each schedule minus its reference of the same order and seed, in points.",
    section=PAIRED,
    place=2,
    folded=True,
)
def _comparisons(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(headline_metrics(rows), ["study", "label", "against"])
    rows = rows.sort_values(["study", "task_order"], kind="stable")
    rows = rows.assign(metric=rows.metric.map(words), schedule=rows.label)
    texts = ["study"] if rows.study.nunique() > 1 else []
    texts += [
        "task_order",
        "schedule",
        "constraint",
        "against",
        "against_constraint",
        "split",
        "metric",
    ]
    return text_table(rows, texts, interval_columns(rows, "difference"))
