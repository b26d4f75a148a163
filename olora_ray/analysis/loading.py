"""Read a results location, and add to each run what analysis groups it by."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from olora_ray.analysis.results import MARGIN, Results, equal_rows, plugin_settings, read_parts
from olora_ray.analysis.upgrading import lambda1_acts, upgraded
from olora_ray.analysis.versions import set_apart, with_replaced_marked
from olora_ray.domain.labels import EVALUATED, Label
from olora_ray.methods import forms
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.store.tables import METHOD_COLUMNS, PER_TASK_COLUMNS
from olora_ray.utils.errors import InputError, quote, suggest

# What shapes a run's numbers besides its schedule, its seed and the hardware.
_CONTEXT = [
    *("method", "model", "model_revision", "init_adapter", "data_source", "target_modules"),
    *("train_rows", "validation_rows", "test_rows", "max_source_tokens", "max_target_tokens"),
    *("truncation", "name_dataset", "precision", "prelude", "encoder", "extractor"),
    *("chat_template", "method_version", "plugins", *METHOD_COLUMNS),
]
_TEXTS = ["study", "role", "label", "method", "task_order", "model", "data_source"]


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
    everything = _describe(upgraded(read_parts(files, "runs", _parts(files, "runs"), damaged)))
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
        rows = read_parts(files, table, parts, damaged)
        return rows[rows.run_id.isin(runs.run_id)]

    stages, scores, watched = map(of_runs, ("stages", "scores", "watched"))
    scores = scores.assign(metric=scores.metric.fillna("exact"))
    planned = pd.concat([scores[scores.split != EVALUATED], watched.assign(split="watched")])
    runs = set_apart(runs, stages, planned)
    commands = {name: record["command"] for name, record in records.items() if "command" in record}
    adaptive = frozenset(name for name, record in records.items() if record.get("adaptive"))
    stages = _with_settings(stages, runs)
    return Results(files, runs, stages, scores, watched, damaged, margin, commands, adaptive)


def _parts(files: Files, table: str) -> list[str]:
    folder = f"tables/{table}"
    try:
        names = files.sizes(folder)
    except OSError as error:
        raise InputError(f"results location {files.location} cannot be read: {error}") from None
    return [name[len(folder) + 1 : -len(".parquet")] for name in names if name.endswith(".parquet")]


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
