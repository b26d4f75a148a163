"""Each task's score, beside that of always giving its most common answer."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.domain.accuracy_matrix import is_learned


def task_scores(results: Results, runs: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return each task's accuracy `just_after` it was learned and `at_end`, as means over runs.

    `is_learned` says whether its mean over seeds ever passes `most_common`, on any order. A task
    that does not has nothing to forget. It is missing where `most_common` was not recorded.

    Args:
        runs: rows of `Results.metrics`.
        keys: their columns by which they are grouped.
    """
    about = runs[list(dict.fromkeys(["run_id", "split", "task_order", "positions", *keys]))]
    places = runs[["run_id", "tasks"]].drop_duplicates("run_id").explode("tasks")
    places = places.assign(place=places.groupby("run_id").cumcount() + 1)
    cells = about.merge(results.scores).merge(
        places.rename(columns={"tasks": "eval_task"}).astype({"eval_task": "str"})
    )
    cells = cells[cells.position >= cells.place].rename(columns={"eval_task": "task"})
    cells = cells.assign(
        just_after=cells.accuracy.where(cells.position == cells.place),
        at_end=cells.accuracy.where(cells.position == cells.positions),
        lead=cells.accuracy - cells.most_common,
    )
    keys = [*keys, "task"]
    means = dict.fromkeys(["just_after", "at_end", "most_common"], "mean")
    table = cells.sort_values(["task_order", "place"]).groupby(keys, sort=False).agg(means)
    best = cells.groupby([*keys, "task_order", "position"]).lead.mean().groupby(keys).max()
    passes = best.map(lambda lead: is_learned(lead, 0)).astype("boolean")
    return table.assign(is_learned=passes.mask(best.isna())).reset_index()
