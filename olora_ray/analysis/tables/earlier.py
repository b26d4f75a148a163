"""What the runs of `--after` did to the tasks of the runs that they go on from."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.names import schedule_names

NOT_MEASURED = "not measured"

_KEYS = ["setup", "schedule", "task_order", "split", "eval_task"]


def earlier_tasks(results: Results) -> pd.DataFrame:
    """Return the accuracy on each earlier task before and after the new ones, over seeds.

    Both are missing where the task's rows were not at hand. `forecast_change` is the change in
    points that its statistics forecast, if that was done. Of a search's trials, only the winner is
    listed.
    """
    runs = results.metrics
    runs = runs[runs.whole & runs.earlier_tasks.notna() & (runs.won | ~runs.searched)]
    rows = runs.assign(schedule=schedule_names(runs), eval_task=runs.earlier_tasks)
    rows = rows[["run_id", "seed", "positions", *_KEYS]].explode("eval_task")
    rows = rows.astype({"eval_task": "str"}).drop_duplicates([*_KEYS, "seed"], keep="last")
    scores = results.scores[["run_id", "split", "eval_task", "position", "accuracy"]]
    before = scores[scores.position == 0].drop(columns="position")
    after = scores.rename(columns={"position": "positions", "accuracy": "after"})
    forecasts = results.details("forecasts", rows).rename(columns={"position": "positions"})
    for known in (before.rename(columns={"accuracy": "before"}), after, forecasts):
        rows = rows.merge(known, how="left")
    return (
        rows.assign(change=rows.after - rows.before, forecast=-rows.points)
        .groupby(_KEYS, sort=False)
        .agg(
            seeds=("seed", "size"),
            before=("before", "mean"),
            after=("after", "mean"),
            change=("change", "mean"),
            change_std=("change", "std"),
            forecast_change=("forecast", "mean"),
        )
        .reset_index()
    )
