"""The scores on which siblings can be compared fairly, in a study of format 1.

Its search scored siblings in rounds. Only the siblings that were ahead went on to later rounds, so
those rounds would flatter them.
"""

import math

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.domain.ids import digest
from olora_ray.domain.labels import Label


def sibling_outcomes(results: Results) -> pd.DataFrame:
    """Return `results.outcomes`, on first-round tasks alone where a search stopped a sibling."""
    whole, in_rounds = results.outcomes, _scored_in_rounds(results)
    if in_rounds.empty:
        return whole
    others = whole[~whole.run_id.isin(in_rounds.run_id)]
    first_round = results.outcomes_on(_first_round_cells(results, in_rounds))
    return pd.concat([others, first_round], ignore_index=True)


def sibling_cells(results: Results) -> pd.DataFrame:
    """Return the rows of `results.cells` that `sibling_outcomes` is made of."""
    cells, in_rounds = results.cells, _scored_in_rounds(results)
    if in_rounds.empty:
        return cells
    others = cells[~cells.run_id.isin(in_rounds.run_id)]
    return pd.concat([others, _first_round_cells(results, in_rounds)], ignore_index=True)


def _scored_in_rounds(results: Results) -> pd.DataFrame:
    """Return the trials of each search that stopped scoring a sibling."""
    whole, runs = results.outcomes, results.runs
    stopped = whole[(whole.label == Label.CANDIDATE) & whole.searched]
    studies = stopped.study[stopped.scored < stopped.old_tasks]
    return runs[runs.searched & runs.study.isin(studies)]


def _first_round_cells(results: Results, runs: pd.DataFrame) -> pd.DataFrame:
    orders = dict(zip(runs.task_order, runs.tasks.map(tuple), strict=True))
    first_round = pd.DataFrame(
        [
            (order, position, task)
            for order, tasks in orders.items()
            for position in range(1, len(tasks) + 1)
            for task in first_round_of(tasks[:position])
        ],
        columns=["task_order", "position", "eval_task"],
    )
    return results.cells.merge(runs[["run_id", "task_order"]]).merge(first_round)


def first_round_of(seen: tuple[str, ...]) -> tuple[str, ...]:
    """Return the last of `seen`, after the random quarter of the others that was scored first."""
    *old, new = seen
    drawn = sorted(old, key=lambda task: digest(seen, task))[: math.ceil(len(old) / 4)]
    return (*sorted(drawn, key=old.index), new)
