"""Tables of the scores themselves: by run, over seeds, and beside the paper's."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.columns import MISSING, rounded, text_table, with_spread, words
from olora_ray.analysis.report.registry import RESULTS, TASKS, Subject, table
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.tables.earlier import NOT_MEASURED, earlier_tasks
from olora_ray.analysis.tables.names import by_value, order_name
from olora_ray.analysis.tables.paper import paper_table
from olora_ray.analysis.tables.summaries import run_metrics, summary
from olora_ray.analysis.tables.watching import evaluated, watched
from olora_ray.domain.accuracy_matrix import METRICS


def _adds_to_summary(chapter: Chapter) -> bool:
    """Tell whether the paper's layout has orders side by side, or the paper's own figures."""
    means = chapter.named_frames["summary"]
    has_orders = (means.groupby("schedule").task_order.nunique() > 1).any()
    return bool(means.comparable.any() or (has_orders and means.task_order.str.isdigit().all()))


def _paper_caption(rows: pd.DataFrame, _: Chapter) -> str:
    text = "Mean ± standard deviation over seeds, without search trials."
    if (rows.source == "paper").any():
        text += (
            " The paper's figures are of T5-large on all rows of the benchmark. A column names "
            "any other departure from that. Imported logs do not record their model."
        )
    return text


@table(
    "paper_table",
    paper_table,
    title="Average accuracy by order",
    caption=_paper_caption,
    section=RESULTS,
    place=1,
    by_name=True,
    on_page=_adds_to_summary,
)
def _paper_table(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    orders = list(rows.columns[rows.columns.get_loc("source") + 1 :])
    rows = one_split(rows, ["method", "schedule", "source"])
    means = chapter.named_frames["summary"]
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
    names = rows.schedule.mask(rows.source == "paper", rows.method + " (paper, T5-large)")
    details = ["split", "caveat", "departures"]
    return text_table(rows.assign(schedule=names), ["schedule"], columns, details)


@table(
    "summary",
    summary,
    title="Every metric, over seeds",
    caption="Mean ± standard deviation. A dash marks a metric that needs a score which is missing.",
    section=RESULTS,
    place=2,
    by_name=True,
)
def _summary(rows: pd.DataFrame, chapter: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["method", "schedule", "task_order"])
    numbers = {words(name): with_spread(rows, name) for name in _metrics_shown(rows)}
    names = chapter.names[chapter.names.arm != chapter.names.settings]
    # Only a name that the user gave does not say what the arm is.
    given = names[names.mention.str.startswith("“")].groupby("arm").settings.last()
    rows = rows.assign(settings=rows.schedule.map(given))
    return text_table(rows, ["schedule"], numbers, ["seeds", "task_order", "split", "settings"])


@table(
    "watched",
    watched,
    title="Tasks that were only watched",
    caption="Accuracy of the most likely option, before and after the stream.",
    section=RESULTS,
    place=3,
    by_name=True,
)
@table(
    "watched_by_subject",
    partial(watched, by_subject=True),
    title="Watched tasks by subject",
    caption="Most subjects have few rows.",
    section=RESULTS,
    place=4,
    by_name=True,
    on_page=False,
    is_linked=True,
    in_terminal=False,
)
def _watched(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(task=rows.eval_task, rows=rows.examples)
    texts = ["task", *(["subject"] if "subject" in rows else []), "task_order", "schedule"]
    rows = rows.sort_values(texts, key=by_value, kind="stable")
    numbers = {name: rounded(rows[name]) for name in ("before", "after")}
    numbers["change"] = with_spread(rows, "change")
    return text_table(rows, ["schedule", *texts[:-1]], numbers, ["seeds", "rows"])


@table(
    "earlier_tasks",
    earlier_tasks,
    title="The tasks of earlier runs",
    caption="Accuracy before and after the new tasks. A forecast comes from a task's statistics.",
    section=TASKS,
    place=0,
    by_name=True,
)
def _earlier_tasks(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows, ["setup"]).assign(task=rows.eval_task)
    numbers = {
        name: [text.replace(MISSING, NOT_MEASURED) for text in rounded(rows[name])]
        for name in ("before", "after")
    }
    numbers["change"] = with_spread(rows, "change")
    numbers["forecast change"] = rounded(rows.forecast_change)
    return text_table(rows, ["schedule", "task", "task_order", "split"], numbers, ["seeds"])


@table(
    "evaluated",
    evaluated,
    title="Scores added by evaluate",
    caption="They are in no metric of a run.",
    section=RESULTS,
    place=5,
    by_name=True,
)
def _evaluated(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = rows.assign(arm=rows.label, task=rows.eval_task, rows=rows.examples)
    details = ["metric", "rows", "seed", "position", "run_id"]
    return text_table(rows, ["arm", "task"], {"score": rounded(rows.accuracy)}, details)


def _named_runs(chapter: Chapter) -> Iterator[Subject]:
    yield Subject("", "", chapter.frames["runs"].join(chapter.names.arm, on="run_id"))


@table(
    "runs",
    run_metrics,
    title="Every run",
    caption="Pruned runs have no metrics and are not listed.",
    section=RESULTS,
    place=5.5,
    for_each=_named_runs,
    on_page=False,
    is_linked=True,
)
def _runs(rows: pd.DataFrame, _: Chapter) -> pd.DataFrame:
    rows = one_split(rows[rows.status != "pruned"], ["run_id"])
    numbers = {words(name): rounded(rows[name]) for name in _metrics_shown(rows)}
    details = ["task_order", "seed", "split", "study", "role", "label"]
    details += ["status"] if (rows.status != "complete").any() else []
    return text_table(rows, ["run_id", "arm"], numbers, details)


def _metrics_shown(rows: pd.DataFrame) -> list[str]:
    """List the run metrics, without those that no run measured."""
    return [name for name in METRICS if name == METRICS[0] or rows[name].notna().any()]
