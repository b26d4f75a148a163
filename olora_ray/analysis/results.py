"""The tables of a results location, as data frames."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from olora_ray.domain.accuracy_matrix import METRICS, matrix_metrics
from olora_ray.domain.labels import EVALUATED
from olora_ray.store.files import Files
from olora_ray.store.tables import SCHEMAS, read_part
from olora_ray.utils.errors import InputError, quote

MARGIN = 2.0
"""Points of accuracy that are too few to matter, unless the user says otherwise."""

IDENTITY = ["setup", "study", "role", "label", "method", "task_order", "seed"]

ADDED_COLUMNS = (
    *("setup", "own_setup", "form", "context", "recipe", "whole", "purpose", "searched", "won"),
    *("outdated", "split", *METRICS),
)
"""What `runs` and `metrics` have besides the stored columns."""


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Runs that have ended, with their stages and scores.

    Besides the stored columns, `runs` has:

    - `setup`: the model, data and sizes, in words. Nothing is averaged across set-ups, and an
      older version of a task's rows, a method or a plug-in is a set-up of its own, which
      `outdated` names.
      An ablation's variant takes that of its base run; `own_setup` is False where it differs.
    - `context`: equal for runs that differ at most in order, schedule and seed.
    - `recipe`: equal for runs that differ at most in seed.
    - `form`: the constraint that was at work, in words. Empty for a method without one.
    - `whole`: whether it reached the end of its order. An ablation's variant may not mean to.
    - `purpose`: the label, where a search or an ablation gave it. Empty where the user did.
    - `searched`: whether the run is a trial of a search. `won`: whether it won one.

    `stages` has every per-task setting as a column, and `strength`: λ1 where it can act.
    """

    files: Files
    runs: pd.DataFrame
    stages: pd.DataFrame
    scores: pd.DataFrame
    watched: pd.DataFrame
    damaged: list[str]
    """The files that could not be read and were left out."""
    margin: float = MARGIN
    """A difference that is shown to be smaller than this is called none."""
    commands: Mapping[str, str] = field(default_factory=dict)
    """By study, where the store has it."""
    adaptive: frozenset[str] = frozenset()
    """The studies in which `--confirm auto` chose the number of seeds."""

    def __repr__(self) -> str:
        studies = self.runs.study.unique()
        which = f"study {studies[0]}" if len(studies) == 1 else f"{len(studies)} studies"
        return f"<Results: {len(self.runs):,} runs of {which}, in {self.files.location}>"

    def only(self, chosen: "pd.Series[bool]") -> "Results":
        """The part of these results that belongs to the chosen rows of `runs`."""
        runs = self.runs[chosen]
        if len(runs) == len(self.runs):
            return self
        stages, scores, watched = (
            rows[rows.run_id.isin(runs.run_id)] for rows in (self.stages, self.scores, self.watched)
        )
        return replace(self, runs=runs, stages=stages, scores=scores, watched=watched)

    def run(self, run_id: str) -> Any:
        """The row of `runs` with this id."""
        found = self.runs[self.runs.run_id == run_id]
        if found.empty:
            raise InputError(
                f"{self.files.location} has no run {quote(run_id)} among those analysed.\n"
                "`olora-ray list --runs` has every run_id."
            )
        return next(found.itertuples())

    def details(self, table: str, rows: pd.DataFrame) -> pd.DataFrame:
        """The `steps` of some stages, the `curriculum` of some runs, or the `answers`, `drift` or
        `internals` of some scores.

        These tables have too many files to read, or even to list.
        """
        key = {"steps": "stage_id", "curriculum": "run_id"}.get(table)
        parts = rows[key] if key else rows.stage_id + "-" + rows.eval_id
        return read_parts(self.files, table, list(parts.unique()), self.damaged)

    @cached_property
    def matrices(self) -> dict[tuple[str, str], np.ndarray]:
        """Accuracy by (run, split), then [position, task]. Row 0 is the untrained model."""
        orders = dict(zip(self.runs.run_id, self.runs.tasks, strict=True))
        codes, names = pd.factorize(self.scores.eval_task)
        code_of = {name: code for code, name in enumerate(names)}
        positions, accuracy = self.scores.position.to_numpy(), self.scores.accuracy.to_numpy()
        matrices = {}
        for key, rows in self.scores.groupby(["run_id", "split"]).indices.items():
            if key[1] == EVALUATED:
                continue
            tasks = orders[key[0]]
            # The spare last column stands for every task that was never scored.
            by_name = np.full((len(tasks) + 1, len(names) + 1), np.nan)
            by_name[positions[rows], codes[rows]] = accuracy[rows]
            matrices[key] = by_name[:, [code_of.get(task, -1) for task in tasks]]
        return matrices

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """One row per run and split that it was scored on."""
        rows = [
            (*key, *matrix_metrics(matrix[1:], matrix[0]).values())
            for key, matrix in self.matrices.items()
        ]
        measured = pd.DataFrame(rows, columns=["run_id", "split", *METRICS]).astype(
            {"run_id": "str", "split": "str", **dict.fromkeys(METRICS, float)}
        )
        return self.runs.merge(measured, on="run_id")

    @cached_property
    def cells(self) -> pd.DataFrame:
        """The scores of tasks already learned, each with the `task` of its stage."""
        stages = self.stages[["run_id", "position", "task"]]
        first = stages.drop_duplicates(["run_id", "task"])
        first = first.rename(columns={"task": "eval_task", "position": "learned_at"})
        cells = self.scores[self.scores.split != EVALUATED].merge(stages).merge(first)
        return cells[(cells.learned_at <= cells.position) & cells.accuracy.notna()]

    @cached_property
    def outcomes(self) -> pd.DataFrame:
        """Each stage of each run, per split, with its accuracy on the `new` and the `old` tasks.

        `old` is missing unless every old task was scored. `evaluations` is equal for stages
        that were scored on the same rows in the same way.
        """
        outcomes = self.outcomes_on(self.cells)
        return outcomes.assign(old=outcomes.old.where(outcomes.scored == outcomes.old_tasks))

    def outcomes_on(self, cells: pd.DataFrame) -> pd.DataFrame:
        """As `outcomes`, but `old` is the mean of however many old tasks these `cells` have."""
        is_new = cells.eval_task == cells.task
        keys = ["run_id", "position", "split"]
        measured = (
            cells[keys]
            .assign(
                new=cells.accuracy.where(is_new),
                old=cells.accuracy.mask(is_new),
                evaluations=fingerprint(cells[["eval_id"]]),
            )
            .groupby(keys, as_index=False)
            .agg(
                new=("new", "mean"),
                old=("old", "mean"),
                scored=("old", "count"),
                evaluations=("evaluations", "sum"),
            )
        )
        first_time = ~self.stages.duplicated(["run_id", "task"])
        stages = self.stages.assign(old_tasks=first_time.groupby(self.stages.run_id).cumsum() - 1)
        about = ["run_id", *IDENTITY, "own_setup", "context", "searched", "status"]
        return stages.merge(measured, on=["run_id", "position"]).merge(self.runs[about])


def run_metrics(results: Results) -> pd.DataFrame:
    """Every metric of every run, one row per split. A run that stopped early has none."""
    about = results.runs[["run_id", *IDENTITY, "model", "data_source", "status"]]
    about = about.assign(constraint=results.runs.form)
    return about.merge(results.metrics[["run_id", "split", *METRICS]], how="left")


def fingerprint(rows: pd.DataFrame) -> "pd.Series[int]":
    """A number per row that is equal for equal rows, and small enough to add up."""
    return (pd.util.hash_pandas_object(rows, index=False) // 2**16).astype("int64")


def read_parts(files: Files, table: str, parts: list[str], damaged: list[str]) -> pd.DataFrame:
    """The names of those that cannot be read are added to `damaged`."""
    read = partial(read_part, files, table)
    # Threads hide an object store's latency. On a disk they only contend.
    with ThreadPoolExecutor(32) as pool:
        found = list(map(read, parts) if files.is_local else pool.map(read, parts))
    pieces = [SCHEMAS[table].empty_table()]
    for part, content in zip(parts, found, strict=True):
        if content is not None:
            pieces.append(content[0])
        elif (name := f"tables/{table}/{part}.parquet") not in damaged and files.exists(name):
            damaged.append(name)
    # Promotion fills in columns that were added after a file was written.
    known = set(SCHEMAS[table].names)
    others = [[name for name in piece.column_names if name not in known] for piece in pieces]
    pairs = list(zip(pieces, others, strict=True))
    ours = [piece.drop_columns(names) if names else piece for piece, names in pairs]
    rows = pa.concat_tables(ours, promote_options="default").combine_chunks().to_pandas()
    if not any(others):
        return rows
    # A plug-in's setting may have another type in each of its versions.
    brought = pd.DataFrame([row for piece, names in pairs for row in _records(piece, names)])
    return rows.join(brought)


def _records(rows: pa.Table, columns: list[str]) -> list[dict[str, Any]]:
    return list(rows.select(columns).to_pylist()) if columns else [{}] * len(rows)


def plugin_settings(runs: pd.DataFrame) -> list[str]:
    return [name for name in runs if name not in (*SCHEMAS["runs"].names, *ADDED_COLUMNS)]


def equal_rows(rows: pd.DataFrame) -> np.ndarray:
    """A number per row that is equal for equal rows, whose cells may be arrays."""
    texts = [
        repr([value.tolist() if isinstance(value, np.ndarray) else value for value in row])
        for row in rows.itertuples(index=False)
    ]
    return np.asarray(pd.factorize(np.array(texts, dtype=object))[0])
