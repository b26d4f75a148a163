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
    costs = stages[["setup", "study"]].assign(
        stages_trained=~reused,
        stages_reused=reused,
        train_seconds=stages.train_seconds.mask(reused, 0),
        eval_seconds=stages.eval_seconds.mask(reused, 0),
        seconds_saved=seconds.where(reused, 0),
    )
    return costs.groupby(["setup", "study"], as_index=False).sum()
