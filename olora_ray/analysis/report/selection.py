"""Which of a frame's rows a reader is shown."""

import pandas as pd

from olora_ray.analysis.frames import preferred
from olora_ray.domain.accuracy_matrix import HEADLINE_METRICS


def one_split(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Keep the test rows of each group of `keys`, or its validation rows if it has none."""
    if rows.empty:
        return rows
    return rows[preferred(rows.split == "test", [rows[key] for key in keys])]


def headline_metrics(rows: pd.DataFrame, name: str = "label") -> pd.DataFrame:
    """Keep the rows of the headline metrics, and backward transfer where forgetting is missing.

    Args:
        name: the column that tells the contrasts of a study apart.
    """
    has_forgetting = (
        (rows.metric == "forgetting").groupby([rows.study, rows[name]]).transform("any")
    )
    stands_in = (rows.metric == "backward_transfer") & ~has_forgetting
    return rows[rows.metric.isin(HEADLINE_METRICS) | stands_in]


def best_trials(scored: pd.DataFrame) -> "pd.Series[bool]":
    """Mark the rows of `Results.metrics` that won their search, or lead an unfinished one."""
    searches = [scored.study, scored.task_order]
    accuracy = scored.average_accuracy.where(scored.searched & (scored.split == "validation"))
    leading = accuracy.groupby(searches).rank(method="first", ascending=False) == 1
    won = scored.won & scored.searched
    return won | (leading & ~won.groupby(searches).transform("any"))


def every_trial_failed(runs: pd.DataFrame) -> bool:
    """Say whether a search has tried schedules, and none but perhaps its baseline ended well."""
    trials = runs[runs.role == "trial"]
    return bool((trials.status == "failed").any() and not (trials.whole.any() or runs.won.any()))
