"""Means over seeds: by schedule and order, in the paper's layout, and across orders."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables import published
from olora_ray.analysis.tables.names import by_study, schedule_names
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.domain.labels import TRANSFERRED, Label
from olora_ray.methods import METHODS
from olora_ray.utils.errors import choose

_ROW = ["setup", "method", "schedule", "split"]


def summary(results: Results) -> pd.DataFrame:
    """Mean and standard deviation over seeds, per method, schedule, order and split.

    Search trials are left out. A mean is missing if the metric is missing on any seed.
    """
    scored = results.metrics
    scored = scored[~scored.searched & scored.whole]
    scored = scored.assign(schedule=schedule_names(scored), comparable=published.comparable(scored))
    keys = [*_ROW, "task_order"]
    scored = scored.assign(place=by_study(scored).groupby(keys, sort=False).ngroup())
    # Two studies may hold the same run, which is still one seed.
    scored = scored.drop_duplicates([*keys, "seed"], keep="last")
    groups = scored.sort_values("place", kind="stable").groupby(keys, sort=False)
    table = groups.agg(seeds=("run_id", "size"), comparable=("comparable", "all"))
    for metric in METRICS:
        table[metric] = groups[metric].mean(skipna=False)
        table[f"{metric}_std"] = groups[metric].std(skipna=False)
    table = table.assign(caveat=groups.caveat.first(), constraint=groups.form.first()).reset_index()
    return table.sort_values(["setup", "task_order"], kind="stable", ignore_index=True)


def title_of(method: str) -> str:
    return METHODS[method].title if method in METHODS else method


def caveat_of(method: str) -> str:
    """What a method is given that the others are not, such as the task id or old rows."""
    return METHODS[method].caveat if method in METHODS else ""


def paper_table(results: Results, metric: str = "average_accuracy") -> pd.DataFrame:
    """A row per method and schedule and a column per order, as in the paper.

    The published rows (`source` is "paper") follow where the set-up is comparable.
    """
    metric = choose(metric, METRICS, "metric", "paper_table")
    means = summary(results)
    rows = []
    for key, group in means.groupby(_ROW, sort=False):
        row = dict(zip(group.task_order, group[metric], strict=True))
        for mean, orders in published.BLOCKS.items():
            if all(order in row for order in orders):
                row[mean] = sum(row[order] for order in orders) / len(orders)
        row["caveat"], row["constraint"] = (
            group.caveat.iloc[0],
            ", ".join(group.constraint.unique()),
        )
        rows.append({**dict(zip(_ROW, key, strict=True)), "source": "measured", **row})
    present = {name for row in rows for name in row}
    if metric == "average_accuracy":
        for setup, group in means[means.comparable].groupby("setup"):
            about = {"setup": setup, "schedule": "", "split": "test", "source": "paper"}
            shown = set(group.task_order) | present.intersection(published.BLOCKS)
            for method, figures in published.AVERAGE_ACCURACY.items():
                cells = zip(published.COLUMNS, figures, strict=True)
                names = {"method": method, "caveat": caveat_of(method.lower().replace("-", ""))}
                names["constraint"] = "olora" if method == "O-LoRA" else ""
                rows.append({**about, **names, **{k: v for k, v in cells if k in shown}})
    orders = [name for name in published.COLUMNS if name in present]
    orders += sorted(set(means.task_order) - set(orders))
    return pd.DataFrame(rows, columns=[*_ROW, "constraint", "caveat", "source", *orders])


def transfer(results: Results) -> pd.DataFrame:
    """Average accuracy of the schedule found on one order when it is replayed on another."""
    scored = results.metrics
    moved = scored.purpose.str.startswith(TRANSFERRED)
    at_home = scored.won | (scored.purpose == Label.WINNER)
    found_on = scored.purpose.str.removeprefix(TRANSFERRED).where(moved, scored.task_order)
    scored = scored.assign(found_on=found_on, moved=moved)[moved | at_home]
    scored = scored[scored.groupby(["study", "split"]).moved.transform("any")]
    return (
        scored.dropna(subset="average_accuracy")
        .groupby(["setup", "study", "split", "found_on", "task_order"], as_index=False)
        .average_accuracy.agg(average_accuracy="mean", average_accuracy_std="std", seeds="size")
    )


def compute(results: Results) -> pd.DataFrame:
    """Per study, the stages trained and reused, and their seconds of training and scoring.

    `seconds_saved` is what the reused stages would have cost had every run started afresh.
    """
    stages = results.stages.merge(results.runs[["run_id", "setup", "study"]])
    seconds = stages[["train_seconds", "eval_seconds"]].sum(axis=1)
    reused = stages.reused.eq(True)
    costs = stages[["setup", "study"]].assign(
        stages_trained=~reused,
        stages_reused=reused,
        train_seconds=stages.train_seconds.mask(reused, 0),
        eval_seconds=stages.eval_seconds.mask(reused, 0),
        seconds_saved=seconds.where(reused, 0),
    )
    return costs.groupby(["setup", "study"], as_index=False).sum()
