"""Scores outside the accuracy matrix: of watched tasks, and those that `evaluate` added."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.names import schedule_names
from olora_ray.domain.labels import EVALUATED

_KEYS = ["setup", "method", "schedule", "task_order", "eval_task"]


def watched(results: Results, by_subject: bool = False) -> pd.DataFrame:
    """Return the accuracy on each watched task before and after the order, over seeds.

    A task's accuracy is over all its rows, so a large subject counts for more than a small one.
    """
    keys = [*_KEYS, "subject"] if by_subject else _KEYS
    runs = results.runs[results.runs.whole]
    runs = runs.assign(schedule=schedule_names(runs))
    rows = results.watched.merge(runs[["run_id", *_KEYS[:-1], "seed"]])
    # Two studies may hold the same run, which is still one seed.
    rows = rows.drop_duplicates([*_KEYS, "subject", "seed", "position"], keep="last")
    points = rows.accuracy * rows.examples
    sums = rows.assign(
        before=points.where(rows.position == 0, 0),
        after=points.where(rows.position > 0, 0),
        examples=rows.examples.where(rows.position == 0, 0),
    )
    seeds = sums.groupby([*keys, "seed"])[["before", "after", "examples"]].sum()
    seeds[["before", "after"]] = seeds[["before", "after"]].div(seeds.examples, axis=0)
    return (
        seeds.assign(change=seeds.after - seeds.before)
        .groupby(keys)
        .agg(
            seeds=("change", "size"),
            examples=("examples", "first"),
            before=("before", "mean"),
            after=("after", "mean"),
            change=("change", "mean"),
            change_std=("change", "std"),
        )
        .reset_index()
    )


def evaluated(results: Results) -> pd.DataFrame:
    """Return the rows of `scores` that `evaluate` added, with their study, label and seed."""
    scores = results.scores[results.scores.split == EVALUATED].drop(columns="split")
    return results.runs[["setup", "study", "label", "seed", "run_id"]].merge(scores)
