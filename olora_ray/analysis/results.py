"""The tables of a results location, as data frames."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from olora_ray.analysis.intervals import MARGIN
from olora_ray.analysis.metrics import METRICS, matrix_metrics
from olora_ray.analysis.upgrading import lambda1_acts, upgraded
from olora_ray.analysis.versions import set_apart, with_replaced_marked
from olora_ray.errors import InputError, quote, suggest
from olora_ray.labels import EVALUATED, Label
from olora_ray.methods import forms
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.store.tables import METHOD_COLUMNS, PER_TASK_COLUMNS, SCHEMAS, read_part

IDENTITY = ["setup", "study", "role", "label", "method", "task_order", "seed"]

# What shapes a run's numbers besides its schedule, its seed and the hardware.
_CONTEXT = [
    *("method", "model", "model_revision", "init_adapter", "data_source", "target_modules"),
    *("train_rows", "validation_rows", "test_rows", "max_source_tokens", "max_target_tokens"),
    *("truncation", "name_dataset", "precision", "prelude", "encoder", "extractor"),
    *("chat_template", "method_version", "plugins", *METHOD_COLUMNS),
]
ADDED_COLUMNS = (
    *("setup", "own_setup", "form", "context", "recipe", "whole", "purpose", "searched", "won"),
    *("outdated", "split", *METRICS),
)
"""What `runs` and `metrics` have besides the stored columns."""
_TEXTS = ["study", "role", "label", "method", "task_order", "model", "data_source"]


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
        return _read(self.files, table, list(parts.unique()), self.damaged)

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
        cells = self.cells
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
        outcomes = stages.merge(measured, on=["run_id", "position"]).merge(self.runs[about])
        return outcomes.assign(old=outcomes.old.where(outcomes.scored == outcomes.old_tasks))


def load(
    location: str | os.PathLike[str],
    study: str | Sequence[str] | None = None,
    *,
    margin: float = MARGIN,
) -> Results:
    """Read a folder, `s3://` or `gs://` location: all of it, or some studies. It may be in use."""
    files = Files(location)
    if files.is_local and not os.path.isdir(files.root):  # noqa: PTH112 (Path.is_dir can raise)
        raise InputError(
            f"results location {files.location} is not a folder.\n"
            "Give the location that was passed to tune, train or ablate as --results."
        )
    return load_from(files, study, margin)


def load_from(
    files: Files, study: str | Sequence[str] | None = None, margin: float = MARGIN
) -> Results:
    damaged: list[str] = []
    # A run's own file is written last, so reading runs first never meets half a run.
    everything = _describe(upgraded(_read(files, "runs", _parts(files, "runs"), damaged)))
    studies = [study] if isinstance(study, str) else list(study or everything.study.unique())
    for name in sorted(set(studies) - set(everything.study)):
        hint = suggest(name, everything.study) if len(everything) else "No run has ended there yet."
        raise InputError(f"{files.location} has no study {quote(name)}.\n{hint}")
    records = {name: read_study(files, name) or {} for name in studies}
    winners = [run for record in records.values() for run in record.get("winners", {}).values()]
    runs = everything[everything.study.isin(studies)]
    runs = with_replaced_marked(runs.assign(won=runs.run_id.isin(winners)))
    others = set(everything.run_id) - set(runs.run_id)

    def of_runs(table: str) -> pd.DataFrame:
        parts = [part for part in _parts(files, table) if part not in others]
        rows = _read(files, table, parts, damaged)
        return rows[rows.run_id.isin(runs.run_id)]

    stages, scores, watched = map(of_runs, ("stages", "scores", "watched"))
    scores = scores.assign(metric=scores.metric.fillna("exact"))
    planned = pd.concat([scores[scores.split != EVALUATED], watched.assign(split="watched")])
    runs = set_apart(runs, stages, planned)
    commands = {name: record["command"] for name, record in records.items() if "command" in record}
    adaptive = frozenset(name for name, record in records.items() if record.get("adaptive"))
    stages = _with_settings(stages, runs)
    return Results(files, runs, stages, scores, watched, damaged, margin, commands, adaptive)


def run_metrics(results: Results) -> pd.DataFrame:
    """Every metric of every run, one row per split. A run that stopped early has none."""
    about = results.runs[["run_id", *IDENTITY, "model", "data_source", "status"]]
    about = about.assign(constraint=results.runs.form)
    return about.merge(results.metrics[["run_id", "split", *METRICS]], how="left")


def fingerprint(rows: pd.DataFrame) -> "pd.Series[int]":
    """A number per row that is equal for equal rows, and small enough to add up."""
    return (pd.util.hash_pandas_object(rows, index=False) // 2**16).astype("int64")


def _parts(files: Files, table: str) -> list[str]:
    folder = f"tables/{table}"
    try:
        names = files.sizes(folder)
    except OSError as error:
        raise InputError(f"results location {files.location} cannot be read: {error}") from None
    return [name[len(folder) + 1 : -len(".parquet")] for name in names if name.endswith(".parquet")]


def _read(files: Files, table: str, parts: list[str], damaged: list[str]) -> pd.DataFrame:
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


def _describe(runs: pd.DataFrame) -> pd.DataFrame:
    runs = runs.fillna(dict.fromkeys(_TEXTS, "")).astype({"seed": "Int64", "trial": "Int64"})
    runs = runs.sort_values(["ended_at", "run_id"], na_position="first", ignore_index=True)
    own = pd.Series([_setup(run) for run in runs.itertuples()], dtype="str")
    setup = runs.twin_id.map(dict(zip(runs.run_id, own, strict=True))).fillna(own).astype("str")
    brought = runs[plugin_settings(runs)].astype(object)
    brought = brought.where(brought.notna(), None)
    context = equal_rows(runs[_CONTEXT].join(brought))
    is_ours = runs.role.isin(["trial", "baseline", "confirmation"])
    purpose = runs.label.where(is_ours | ((runs.role == "ablation") & runs.twin_id.isna()), "")
    schedule = runs[["task_order", "scoring", *PER_TASK_COLUMNS]].assign(
        context=context,
        # The norm-matched control copies its twin's norms, which differ from seed to seed.
        update_norm=[bool(np.any(pd.notna(norms))) for norms in runs.update_norm],
        # Logs hold no settings, so no two imported runs are known to be alike.
        imported=runs.run_id.where(runs.role == "imported"),
    )
    return runs.assign(
        setup=setup,
        own_setup=setup == own,
        form=pd.Series(map(_form, runs.to_dict("records")), dtype="str"),
        context=context,
        recipe=equal_rows(schedule),
        whole=(runs.status == "complete") & (runs.positions == runs.tasks.map(len)),
        purpose=purpose,
        searched=runs.role.isin(["trial", "baseline"]) | (purpose == Label.SWEEP),
    )


def _form(run: dict[Any, Any]) -> str:
    return "" if run["constraint"] is None else forms.name_of(run)


def equal_rows(rows: pd.DataFrame) -> np.ndarray:
    """A number per row that is equal for equal rows, whose cells may be arrays."""
    texts = [
        repr([value.tolist() if isinstance(value, np.ndarray) else value for value in row])
        for row in rows.itertuples(index=False)
    ]
    return np.asarray(pd.factorize(np.array(texts, dtype=object))[0])


def _setup(run: Any) -> str:
    if run.role == "imported":
        return "imported logs"
    source = {"generated": "generated data", "benchmark": "the benchmark"}.get(
        run.data_source, run.data_source
    )
    limits = {"training": run.train_rows, "test": run.test_rows}
    sizes = " and ".join(f"{rows:.0f} {kind}" for kind, rows in limits.items() if pd.notna(rows))
    start = f" with adapter {run.init_adapter[:8]}" if pd.notna(run.init_adapter) else ""
    start += f" after {run.prelude}" if pd.notna(run.prelude) else ""
    return f"{run.model}{start} on {source}" + (f", up to {sizes} rows a task" if sizes else "")


def _with_settings(stages: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """`update_norm` is what a stage measured, so the setting of that name is `target_norm`."""
    stages = stages.sort_values(["run_id", "position"], ignore_index=True)
    places = list(
        zip(pd.Index(runs.run_id).get_indexer(stages.run_id), stages.position - 1, strict=True)
    )
    for name, kind in PER_TASK_COLUMNS.items():
        column = "target_norm" if name == "update_norm" else name
        if column not in stages:
            lists = runs[name].to_numpy()
            values = [None if lists[run] is None else lists[run][index] for run, index in places]
            stages[column] = pd.Series(values, dtype="str" if kind == pa.string() else float)
    for name in plugin_settings(runs):
        values = [runs[name].iloc[run] for run, _ in places]
        if name != "strength" and name not in stages:
            pairs = zip(values, places, strict=True)
            stages[name] = [v[index] if isinstance(v, list) else v for v, (_, index) in pairs]
    return stages.assign(strength=stages.lambda1.where(lambda1_acts(stages, runs)))
