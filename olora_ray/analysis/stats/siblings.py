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
    whole, runs = results.outcomes, results.runs
    stopped = whole[(whole.label == Label.CANDIDATE) & whole.searched]
    studies = stopped.study[stopped.scored < stopped.old_tasks]
    runs = runs[runs.searched & runs.study.isin(studies)]
    if runs.empty:
        return whole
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
    cells = results.cells.merge(runs[["run_id", "task_order"]]).merge(first_round)
    others = whole[~whole.run_id.isin(runs.run_id)]
    return pd.concat([others, results.outcomes_on(cells)], ignore_index=True)


def first_round_of(seen: tuple[str, ...]) -> tuple[str, ...]:
    """Return the last of `seen`, after the random quarter of the others that was scored first."""
    *old, new = seen
    drawn = sorted(old, key=lambda task: digest(seen, task))[: math.ceil(len(old) / 4)]
    return (*sorted(drawn, key=old.index), new)
