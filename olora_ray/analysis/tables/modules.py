"""What the modular and memory-based methods hold, and how they used it."""

import pandas as pd

from olora_ray.analysis.results import Results
from olora_ray.analysis.tables.names import schedule_names
from olora_ray.domain.labels import Label
from olora_ray.methods import METHODS

_KEYS = ["setup", "method", "schedule", "task_order"]
_ADDED = ["added_parameters", "stored_rows"]


def additions(results: Results) -> pd.DataFrame:
    """Return the parameters and rows that a method holds after an order, as means over seeds."""
    stages = results.stages.dropna(subset=_ADDED, how="all")
    sums = stages.groupby("run_id", as_index=False)[_ADDED].sum()
    return _reported_runs(results).merge(sums).groupby(_KEYS, as_index=False)[_ADDED].mean()


def internals(results: Results) -> pd.DataFrame:
    """Return the `internals` of each task at the end of each run, leaving out trials that lost.

    Where a `part` is a stage, `of_task` names that stage's task. What was settled when a task was
    learned, such as its fusion or the rows replayed with it, is taken from that task's stage.
    """
    runs = _reported_runs(results)
    runs = runs[runs.method.isin([name for name, about in METHODS.items() if about.inspects])]
    cells = results.cells.merge(runs[["run_id", *_KEYS, "seed", "positions", "memory_use"]])
    needs_id = cells.method.isin([name for name, about in METHODS.items() if about.needs_task_id])
    when = cells.learned_at.where(needs_id | (cells.memory_use == "replay"), cells.positions)
    cells = cells.loc[cells.position == when, ["run_id", *_KEYS, "seed", "stage_id", "eval_id"]]
    rows = cells.merge(results.details("internals", cells))
    paths = {
        run.run_id: [*([run.prelude] if pd.notna(run.prelude) else []), *run.tasks]
        for run in runs.itertuples()
    }
    is_stage = rows.part.notna() & (rows.measure != "expert load")
    places = zip(rows.run_id, rows.part, is_stage, strict=True)
    tasks = [paths[run][int(part) - 1] if known else None for run, part, known in places]
    return rows.assign(of_task=pd.Series(tasks, dtype="str")).drop(columns=["stage_id", "eval_id"])


def curriculum(results: Results) -> pd.DataFrame:
    """Return every attempt of each `--strategy curriculum`, in sequence."""
    runs = results.runs[results.runs.purpose == Label.CURRICULUM]
    runs = runs.drop_duplicates("study", keep="last")
    return runs[["run_id", "study"]].merge(results.details("curriculum", runs))


def _reported_runs(results: Results) -> pd.DataFrame:
    """Return the whole runs but for trials that lost, each with the name of its `schedule`."""
    runs = results.runs[results.runs.whole & (~results.runs.searched | results.runs.won)]
    runs = runs.assign(schedule=schedule_names(runs))
    # Two studies may hold the same run, which is still one seed.
    return runs.drop_duplicates([*_KEYS, "seed"], keep="last")
