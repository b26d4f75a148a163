"""What a study cost, and how its winners did on other orders."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.domain.labels import TRANSFERRED, Label


def transfer(results: Results) -> pd.DataFrame:
    """Return the average accuracy of each order's winner on each order that it was run on."""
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
    """Count each study's stages trained and reused, and their seconds of training and scoring.

    `seconds_saved` is what the reused stages would have cost had every run started afresh.
    """
    stages = results.stages.merge(results.runs[["run_id", "setup", "study"]])
    seconds = stages[["train_seconds", "eval_seconds"]].sum(axis=1)
    reused = stages.reused.eq(True)
    spent = stages[["setup", "study"]].assign(
        stages_trained=~reused,
        stages_reused=reused,
        train_seconds=stages.train_seconds.mask(reused, 0),
        eval_seconds=stages.eval_seconds.mask(reused, 0),
        seconds_saved=seconds.where(reused, 0),
    )
    return spent.groupby(["setup", "study"], as_index=False).sum()


def costs(results: Results) -> pd.DataFrame:
    """Return the hours of each study on each kind of hardware, for each `part` of the study.

    A search and its confirmation are two parts. Hours are summed over stages, so groups that ran
    side by side both count. `hours_saved` is what the reused stages cost when they were trained.
    """
    runs = results.runs
    runs = runs.assign(part=runs.role.mask(runs.searched, "search"))
    stages = results.stages.merge(runs[["run_id", "setup", "study", "part", "device", "workers"]])
    stages = stages.dropna(subset=["train_seconds", "eval_seconds"], how="all")
    hours = stages[["train_seconds", "eval_seconds"]].sum(axis=1) / 3600
    reused = stages.reused.eq(True)
    parts = stages[["setup", "study", "part"]].assign(
        hardware=hardware_names(stages),
        hours=hours.mask(reused, 0),
        hours_saved=hours.where(reused, 0),
        stages_trained=~reused,
        stages_reused=reused,
    )
    sums = parts.groupby(["setup", "study", "part", "hardware"], as_index=False).sum()
    places = sums.assign(part=sums.part != "search")
    return sums.loc[places.sort_values(["setup", "study", "part"]).index].reset_index(drop=True)


def hardware_names(stages: pd.DataFrame) -> "pd.Series[str]":
    """Name what trained each stage, from its `processor` and its run's `device` and `workers`."""
    kinds = stages.device.map({"cuda": "an unknown GPU", "cpu": "an unknown CPU"})
    names = stages.processor.fillna(kinds.astype("str")).fillna("unknown hardware").astype("str")
    workers = stages.workers.astype("Int64").astype("str")
    return names.mask(stages.workers > 1, names + ", " + workers + " workers")
