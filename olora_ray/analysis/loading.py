"""Read a store into `Results`."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from olora_ray.analysis import grouping
from olora_ray.analysis.parts import list_parts, read_parts
from olora_ray.analysis.results import MARGIN, Results, plugin_settings
from olora_ray.analysis.settings import PER_TASK, stage_column
from olora_ray.analysis.versions import set_apart, with_replaced_marked
from olora_ray.domain.labels import EVALUATED, Label
from olora_ray.methods import forms
from olora_ray.settings.declarations import BUILT_IN
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.utils.errors import InputError, quote, suggest

_TEXTS = ["study", "role", "label", "method", "task_order", "model", "data_source"]


def load(
    location: str | os.PathLike[str],
    study: str | Sequence[str] | None = None,
    *,
    margin: float = MARGIN,
) -> Results:
    """Read a store, which may be in use.

    Args:
        location: a folder, or an `s3://` or `gs://` address.
        study: one study or several. The default is all.
        margin: the points of accuracy that are too few to matter.
    """
    files = Files(location)
    if files.is_local and not os.path.isdir(files.root):  # noqa: PTH112 (Path.is_dir can raise)
        raise InputError(
            f"the store {files.location} is not a folder.\n"
            "Give the location that was passed to tune, train or ablate as --results."
        )
    return load_from(files, study, margin)


def load_from(
    files: Files, study: str | Sequence[str] | None = None, margin: float = MARGIN
) -> Results:
    """Read a store that is already open. `load` explains the arguments."""
    damaged: list[str] = []
    # A run's own file is written last, so reading runs first never meets half a run.
    everything = _describe(read_parts(files, "runs", list_parts(files, "runs"), damaged))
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
        parts = [part for part in list_parts(files, table) if part not in others]
        rows = read_parts(files, table, parts, damaged)
        return rows[rows.run_id.isin(runs.run_id)]

    stages, scores, watched = map(of_runs, ("stages", "scores", "watched"))
    own_scores = pd.concat([scores[scores.split != EVALUATED], watched.assign(split="watched")])
    places = {name: record.get("places") or {} for name, record in records.items()}
    folders = {name: own["data"][0] for name, own in places.items() if own.get("data")}
    runs = set_apart(runs, stages, own_scores, folders)
    commands = {name: record["command"] for name, record in records.items() if "command" in record}
    adaptive = frozenset(name for name, record in records.items() if record.get("adaptive"))
    stages = _with_settings(stages, runs)
    return Results(files, runs, stages, scores, watched, damaged, margin, commands, adaptive)


def _describe(runs: pd.DataFrame) -> pd.DataFrame:
    """Sort the runs by their time of ending, and add the columns that `Results.runs` lists."""
    runs = runs.fillna(dict.fromkeys(_TEXTS, "")).astype({"seed": "Int64", "trial": "Int64"})
    runs["plugins"] = pd.Series(map(list, runs.plugins), runs.index, object)
    runs = runs.sort_values(["ended_at", "run_id"], na_position="first", ignore_index=True)
    is_search = runs.role.isin(["trial", "baseline"])
    is_base = (runs.role == "ablation") & runs.twin_id.isna()
    purpose = runs.label.where(is_search | is_base | (runs.role == "confirmation"), "")
    runs = runs.assign(purpose=purpose, searched=is_search | (purpose == Label.SWEEP))
    own = grouping.setups(runs)
    setup = runs.twin_id.map(dict(zip(runs.run_id, own, strict=True))).fillna(own).astype("str")
    return runs.assign(
        setup=setup,
        own_setup=setup == own,
        form=pd.Series(map(_form, runs.to_dict("records")), dtype="str"),
        context=grouping.same_context(runs),
        recipe=grouping.same_but_for_seed(runs),
        whole=(runs.status == "complete") & (runs.positions == runs.tasks.map(len)),
    )


def _form(run: dict[Any, Any]) -> str:
    return "" if run["constraint"] is None else forms.name_of(run)


def _with_settings(stages: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Give each stage its values of the per-task settings and of the plug-ins' settings."""
    stages = stages.sort_values(["run_id", "position"], ignore_index=True)
    places = list(
        zip(pd.Index(runs.run_id).get_indexer(stages.run_id), stages.position - 1, strict=True)
    )
    for name in PER_TASK:
        if (column := stage_column(name)) not in stages:
            lists = runs[name].to_numpy()
            values = [None if lists[run] is None else lists[run][index] for run, index in places]
            stages[column] = pd.Series(values, dtype="str" if BUILT_IN[name].kind is str else float)
    for name in plugin_settings(runs):
        values = [runs[name].iloc[run] for run, _ in places]
        if name != "strength" and name not in stages:
            pairs = zip(values, places, strict=True)
            stages[name] = [v[index] if isinstance(v, list) else v for v, (_, index) in pairs]
    return stages.assign(strength=stages.lambda1.where(stages.lambda1_acts.eq(True)))
