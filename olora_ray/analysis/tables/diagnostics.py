"""The paper's two diagnostics of what one stage did to the tasks before it."""

from collections.abc import Sequence

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.utils.errors import InputError


def loss_changes(
    results: Results, run_ids: Sequence[str], position: int | None = None
) -> pd.DataFrame:
    """Return each old row's loss after the stage at `position`, minus its loss before.

    `position` defaults to the last one that all the runs reached.
    """
    position = shared_position(results, run_ids, position)
    cells = results.cells[results.cells.run_id.isin(run_ids)]
    after = cells[(cells.position == position) & (cells.eval_task != cells.task)]
    before = cells[cells.position == position - 1]
    answers = results.details("answers", pd.concat([after, before]))
    answers = answers[["stage_id", "eval_id", "example_id", "loss"]]
    keys = ["run_id", "split", "eval_task", "eval_id"]
    after, before = (
        rows[[*keys, "stage_id"]].merge(answers).drop(columns="stage_id")
        for rows in (after, before)
    )
    changes = before.merge(after, on=[*keys, "example_id"], suffixes=("_before", "_after"))
    changes = changes.assign(position=position, change=changes.loss_after - changes.loss_before)
    return results.runs[["setup", "run_id"]].merge(changes.drop(columns="eval_id"))


def hidden_drift(
    results: Results, run_ids: Sequence[str], position: int | None = None
) -> pd.DataFrame:
    """Return how far the stage at `position` moved each layer's hidden states on each old task.

    It is empty for runs made without `--set drift=true`.
    """
    position = shared_position(results, run_ids, position)
    cells = results.cells[results.cells.run_id.isin(run_ids) & (results.cells.position == position)]
    drift = results.details("drift", cells)
    drift = cells[["run_id", "position", "stage_id", "eval_id"]].merge(drift)
    return results.runs[["setup", "run_id"]].merge(drift.drop(columns=["stage_id", "eval_id"]))


def shared_position(results: Results, run_ids: Sequence[str], position: int | None) -> int:
    """Check that all the runs reached `position`. Without one, return the last that they did."""
    reached = min(int(results.run(run_id).positions) for run_id in run_ids)
    if position is None:
        return reached
    if not 2 <= position <= reached:
        raise InputError(
            f"position is {position}, but it must lie between 2, where the first task becomes an "
            f"old one, and {reached}, the last position that these runs all reached."
        )
    return position
