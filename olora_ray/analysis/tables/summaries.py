"""The run metrics: of each run, and as means over seeds."""

import pandas as pd

from olora_ray.analysis.results import IDENTITY, Results
from olora_ray.analysis.tables import published
from olora_ray.analysis.tables.names import by_study, schedule_names
from olora_ray.domain.accuracy_matrix import METRICS

ARM = ["setup", "method", "schedule", "split"]
"""The columns that tell apart the rows of one order in `summary`."""


def run_metrics(results: Results) -> pd.DataFrame:
    """Return every metric of every run, with a row for each split. An unfinished run has none."""
    about = results.runs[["run_id", *IDENTITY, "model", "data_source", "status"]]
    about = about.assign(constraint=results.runs.form)
    return about.merge(results.metrics[["run_id", "split", *METRICS]], how="left")


def summary(results: Results) -> pd.DataFrame:
    """Return the mean and standard deviation over seeds, by method, schedule, order and split.

    Search trials are left out. A mean is missing if the metric is missing on any seed. `comparable`
    says whether the paper's figures apply. If they do to any row, `departures` names what each
    row's runs did differently from the paper's.
    """
    scored = results.metrics
    scored = scored[~scored.searched & scored.whole]
    scored = scored.assign(schedule=schedule_names(scored), comparable=published.comparable(scored))
    scored = scored.assign(
        departures=published.departures(scored) if scored.comparable.any() else ""
    )
    keys = [*ARM, "task_order"]
    scored = scored.assign(place=by_study(scored).groupby(keys, sort=False).ngroup())
    # Two studies may hold the same run, which is still one seed.
    scored = scored.drop_duplicates([*keys, "seed"], keep="last")
    groups = scored.sort_values("place", kind="stable").groupby(keys, sort=False)
    table = groups.agg(seeds=("run_id", "size"), comparable=("comparable", "all"))
    for metric in METRICS:
        table[metric] = groups[metric].mean(skipna=False)
        table[f"{metric}_std"] = groups[metric].std(skipna=False)
    table = table.assign(
        caveat=groups.caveat.first(),
        constraint=groups.form.first(),
        departures=groups.departures.first(),
    ).reset_index()
    return table.sort_values(["setup", "task_order"], kind="stable", ignore_index=True)
