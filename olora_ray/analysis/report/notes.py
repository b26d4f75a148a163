"""The notes below the answer: what a reader must know to understand its sentences."""

from collections.abc import Iterator

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.report.wording import count, listed
from olora_ray.analysis.stats.intervals import HIGHER, LOWER
from olora_ray.analysis.tables.correlations import PREDICTORS


def notes(chapter: Chapter) -> list[str]:
    said = []
    if outdated := next(filter(None, chapter.results.runs.outdated), None):
        said.append(
            f"These runs stand apart because they used {outdated}. Its files, prompt or code "
            "changed before later runs, so the two are never averaged."
        )
    if "backward_transfer" in (metrics := set(chapter.headline.metric)):
        said.append(
            "Where runs were not scored on the old tasks along the way, backward transfer stands "
            "in for forgetting."
            + (" Rows marked † show it negated." if "forgetting" in metrics else "")
        )
    by_metric = chapter.results.scores.groupby("metric").eval_task.nunique()
    if set(by_metric.index) - {"exact"}:
        kinds = [f"{name} on {count(tasks, 'task')}" for name, tasks in by_metric.items()]
        said.append(f"Accuracy stands for each task's own metric, from 0 to 100: {listed(kinds)}.")
    return [*said, *_forecast(chapter)]


def _forecast(chapter: Chapter) -> Iterator[str]:
    """Say whether the forecast predicts forgetting better than the other predictors."""
    rows = one_split(chapter.frames["forecast_lead"], ["setup"])
    if (rows.among == "same task").any():
        rows = rows[rows.among == "same task"]
    verdicts = {HIGHER: "better than", LOWER: "worse than"}
    parts = [
        f"{verdicts.get(row.verdict, 'not clearly better or worse than')} "
        f"{PREDICTORS[row.against]} (rank correlation {row.lead:+z.2f}"
        + (")" if pd.isna(row.low) else f", 95% interval {row.low:+z.2f} to {row.high:+z.2f})")
        for row in rows.itertuples()
    ]
    if parts:
        first = next(rows.itertuples())
        among = first.among.replace("same task", "stages of the same task")
        yield (
            f"The forecast ranks what a stage forgets {' and '.join(parts)}; among "
            f"{among}, {count(first.seeds, 'seed')}."
        )
