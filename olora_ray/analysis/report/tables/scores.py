"""Tables of the scores themselves: by run, over seeds, and beside the paper's."""

from functools import partial

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import rounded, text_table, with_method, with_spread, words
from olora_ray.analysis.report.registry import INSIDE, RESULTS, table
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.tables.names import by_value, order_name
from olora_ray.analysis.tables.paper import paper_table
from olora_ray.analysis.tables.summaries import run_metrics, summary
from olora_ray.analysis.tables.watching import evaluated, watched
from olora_ray.domain.accuracy_matrix import METRICS


@table(
    "paper_table",
    paper_table,
    title="Average accuracy by order",
    caption="Mean ± standard deviation over seeds, without search trials. The paper's T5-large "
    "figures appear only beside T5-large trained on all rows of the benchmark, where a "
    "column names any other departure from the paper, and beside imported logs, which "
    "do not record their model.",
    section=RESULTS,
    place=1,
)
def _paper_table(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    orders = list(rows.columns[rows.columns.get_loc("source") + 1 :])
    rows = one_split(rows, ["method", "schedule", "source"])
    means = chapter.frames["summary"]
    keys = ["setup", "method", "schedule", "split"]
    places = means[[*keys, "task_order"]].itertuples(index=False, name=None)
    spreads = dict(zip(places, with_spread(means, "average_accuracy"), strict=True))
    columns = {}
    for order in orders:
        digits = [".1f" if source == "paper" else ".2f" for source in rows.source]
        plain = [
            rounded([value], style)[0] for value, style in zip(rows[order], digits, strict=True)
        ]
        columns[order_name(order)] = [
            spreads.get((*key, order), text)
            for key, text in zip(rows[keys].itertuples(index=False), plain, strict=True)
        ]
    names = with_method(rows).mask(rows.source == "paper", rows.method + " (paper, T5-large)")
    return text_table(
        rows.assign(schedule=names),
        ["schedule", "constraint", "split", "caveat", "departures"],
        columns,
    )


@table(
    "summary",
    summary,
    title="Every metric, over seeds",
    caption="Mean ± standard deviation. A dash marks a metric that needs a score which is missing.",
    section=RESULTS,
    place=2,
)
def _summary(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["method", "schedule", "task_order"])
    numbers = {words(name): with_spread(rows, name) for name in _metrics_shown(rows)}
    rows = rows.assign(schedule=with_method(rows))
    return text_table(rows, ["task_order", "schedule", "constraint", "split", "seeds"], numbers)


@table(
    "watched",
    watched,
    title="Tasks that were only watched",
    caption="Accuracy of the most likely option, before and after the stream.",
    section=RESULTS,
    place=3,
)
@table(
    "watched_by_subject",
    partial(watched, by_subject=True),
    title="Watched tasks by subject",
    caption="Most subjects have few rows.",
    section=RESULTS,
    place=4,
    folded=True,
    in_terminal=False,
)
def _watched(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(schedule=with_method(rows), task=rows.eval_task, rows=rows.examples)
    texts = ["task", *(["subject"] if "subject" in rows else []), "task_order", "schedule"]
    rows = rows.sort_values(texts, key=by_value, kind="stable")
    numbers = {name: rounded(rows[name]) for name in ("before", "after")}
    return text_table(
        rows, [*texts, "seeds", "rows"], numbers | {"change": with_spread(rows, "change")}
    )


@table(
    "evaluated",
    evaluated,
    title="Scores added by evaluate",
    caption="They are in no metric of a run.",
    section=RESULTS,
    place=5,
)
def _evaluated(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(task=rows.eval_task, rows=rows.examples)
    texts = ["run_id", "label", "seed", "position", "task", "metric", "rows"]
    return text_table(rows, texts, {"score": rounded(rows.accuracy)})


@table(
    "runs",
    run_metrics,
    title="Every run",
    caption="Pruned runs have no metrics and are not listed.",
    section=INSIDE,
    place=4,
    folded=True,
)
def _runs(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows[rows.status != "pruned"], ["run_id"])
    texts = ["run_id", "study", "role", "label", "constraint", "task_order", "seed", "split"]
    texts += ["status"] if (rows.status != "complete").any() else []
    return text_table(
        rows, texts, {words(name): rounded(rows[name]) for name in _metrics_shown(rows)}
    )


def _metrics_shown(rows: pd.DataFrame) -> list[str]:
    """List the run metrics, with forward transfer only if any run measured it."""
    return [name for name in METRICS if name != "forward_transfer" or rows[name].notna().any()]
