"""Say which schedule to use. It is chosen on validation, and test scores only check it."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.wording import in_brackets
from olora_ray.analysis.stats.intervals import HIGHER, LOWER, SAME
from olora_ray.analysis.tables.names import readable, readable_form, setting_name
from olora_ray.analysis.tables.sweeps import TREND
from olora_ray.domain.labels import Label


def advice(chapter: Chapter) -> Iterator[str]:
    """Recommend a search's winner if there is one, else the best of the first sweep or ablation."""
    rows = chapter.headline[chapter.headline.metric == "average_accuracy"]
    searches = rows[rows.role == "confirmation"]
    if not searches.empty:
        own = searches[searches.study == searches.study.iloc[0]]
        yield _after_search(own, chapter)
    elif not rows.empty and (choice := _best_on_validation(next(rows.itertuples()), chapter)):
        yield choice


def _after_search(rows: pd.DataFrame, chapter: Chapter) -> str:
    study = rows.study.iloc[0]
    use = f"Use the winner of “{study}”, which was chosen on validation"
    constant = next(rows[rows.against == Label.BEST_CONSTANT].itertuples(), None)
    if constant is None:
        return f"{use}."
    runs = chapter.results.runs
    runs = runs[(runs.study == study) & (runs.purpose == Label.BEST_CONSTANT)]
    values = {run.lambda1[-1] for run in runs.itertuples() if run.lambda1 is not None}
    value = in_brackets(f"λ1 = {values.pop():g}" if len(values) == 1 and any(values) else "")
    if constant.verdict == SAME:
        return f"{use}: it is the best constant{value}."
    if constant.verdict == HIGHER:
        return f"{use}: it also beat the best constant{value} on {constant.split}."
    if constant.verdict == LOWER:
        return f"{use}, with care: the best constant{value} beat it on {constant.split}."
    return f"{use}, or the simpler best constant{value}, which it is not shown to beat."


def _best_on_validation(row: Any, chapter: Chapter) -> str | None:
    if row.role == TREND:
        runs = chapter.frames["sweeps"]
        runs = runs[(runs.study == row.study) & (runs.sweep == row.label)]
        under = readable_form(row.label).removeprefix(name := setting_name(runs.setting.iloc[0]))
        runs = runs.assign(name=[f"{name} = {value:g}{under}" for value in runs.value])
    else:
        runs = chapter.results.metrics
        runs = runs[(runs.study == row.study) & (runs.role == "ablation") & runs.whole]
        runs = runs.assign(name="“" + runs.label.map(readable) + "”")
    runs = runs[runs.split == "validation"]
    scores = runs.pivot_table("average_accuracy", ["task_order", "seed"], "name").dropna()
    if scores.empty:
        return None
    best = scores.mean().idxmax()
    given = chapter.results.run(runs.run_id[runs["name"] == best].iloc[0]).caveat
    caveat = f"; it {given}" if given else ""
    return f"Going by validation in “{row.study}”, which may be partly luck, use {best}{caveat}."
