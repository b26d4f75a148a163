"""The notes below the answer: what a reader must know before trusting it."""

from collections.abc import Iterator

import pandas as pd

from olora_ray.analysis.report.chapter import Chapter, has_forecast
from olora_ray.analysis.report.selection import one_split
from olora_ray.analysis.report.studies import ReportedStudy
from olora_ray.analysis.report.wording import count, listed
from olora_ray.analysis.stats.intervals import HIGHER, LOWER, SEEDS_ALONE
from olora_ray.analysis.tables.correlations import PREDICTORS
from olora_ray.analysis.tables.tasks import task_scores


def notes(chapter: Chapter) -> list[str]:
    """Return the notes on a chapter's subject, and on its set-up."""
    said = []
    if outdated := next(filter(None, chapter.results.runs.outdated), None):
        said.append(
            f"These runs stand apart because they used {outdated}. Its files, prompt or code "
            "changed before later runs, so the two are never averaged."
        )
    if (chapter.subject.contrasts.covers == SEEDS_ALONE).any():
        said.append(
            "The store lacks the answers to single rows, so the intervals cover seeds alone. On "
            "other rows, the differences may lie outside them."
        )
    said += notes_on(chapter.subject)
    by_metric = chapter.subject.results.scores.groupby("metric").eval_task.nunique()
    if set(by_metric.index) - {"exact"}:
        kinds = [f"{name} on {count(tasks, 'task')}" for name, tasks in by_metric.items()]
        said.append(f"Accuracy stands for each task's own metric, from 0 to 100: {listed(kinds)}.")
    return [*said, *_forecast(chapter)]


def notes_on(study: ReportedStudy) -> list[str]:
    """Say which of a study's pairs span hardware, and which of its tasks were not learned."""
    said = []
    mixed = study.contrasts.arm[study.contrasts.mixed_hardware > 0].unique()
    if len(mixed) and study.reference:
        said.append(
            f"Runs of {listed([study.mention(arm) for arm in mixed], 3)} are paired with runs of "
            f"{study.mention(study.reference)} from another device, processor or precision. "
            "Rounding alone can move a task by points."
        )
    if len(tasks := featured_tasks(study)):
        never = tasks.is_learned.eq(False).fillna(False).groupby(tasks.task, sort=False).all()
        if never.any():
            said.append(
                f"Not learned: {listed(list(never.index[never]), 8)} ({never.sum()} of "
                f"{count(len(never), 'task')}). Such a task never scores above its most common "
                "answer, so it has nothing to forget."
            )
    return said


def featured_tasks(study: ReportedStudy) -> pd.DataFrame:
    """Return `task_scores` for a study's first two featured arms."""
    runs = study.scored[study.scored.arm.isin(study.featured[:2]) & study.scored.whole]
    return task_scores(study.results, runs, ["setup", "arm", "split"])


def _forecast(chapter: Chapter) -> Iterator[str]:
    """Say whether the forecast predicts forgetting better than the other predictors."""
    if not has_forecast(chapter):
        return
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
