"""All that it takes to open a store of an earlier format.

Every stored file carries its format's number. A file is upgraded as it is read, one format at a
time, and stays on the disk as it was. To change what is stored, raise `files.FORMAT`, add a step
under the old number to `_STEPS` or `_TABLE_STEPS`, and add a store of the new format to
tests/formats.

Two releases wrote format 1, and the first lacked some keys and columns. So the steps from format 1
look at what a file has. What they fill in is written out here, since it must stay what those
releases did, whatever today's defaults are.
"""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal

import pyarrow as pa

from olora_ray.store.files import FORMAT, Files

Record = dict[str, Any]
Rows = list[Record]
Columns = dict[str, pa.Array]
Kind = Literal["study", "stage"]


def upgraded(kind: Kind, record: Record, version: int) -> Record:
    """Bring a record of some format up to today's."""
    for number in range(version, FORMAT):
        if step := _STEPS[number].get(kind):
            record = step(record)
    return record


def upgraded_rows(table: str, rows: pa.Table, version: int, runs: Callable[[], Rows]) -> pa.Table:
    """Bring one file of a table up to today's format.

    Args:
        runs: reads the rows of `runs` that belong to the same file name, as they are stored.
    """
    for number in range(version, FORMAT):
        if step := _TABLE_STEPS[number].get(table):
            for name, values in step(rows.to_pylist(), runs).items():
                rows = _with_column(rows, name, values)
    return rows


def changes_table(table: str, version: int) -> bool:
    """Say whether a file of this table and format has to be upgraded."""
    return any(table in _TABLE_STEPS[number] for number in range(version, FORMAT))


def _with_column(rows: pa.Table, name: str, values: pa.Array) -> pa.Table:
    if name in rows.column_names:
        return rows.set_column(rows.column_names.index(name), name, values)
    return rows.append_column(name, values)


# From format 1

_PUBLISHED_FORM_1 = {
    "constraint": "olora",
    "penalty": "l1",
    "factor": "A",
    "projection": "none",
    "update_norm": None,
}
_CAVEATS_1 = {
    "replay": "stores old rows",
    "hipporag": "stores old rows",
    "progprompt": "needs the task id",
    "pertaskft": "needs the task id",
    "adapterfusion": "needs the task id",
    "i2i": "needs the task id",
    "mtl": "sees all tasks at once",
    "remembering": "stores old rows if it has a capacity",
}
_ADDED_TO_RUNS_1 = {
    "label": pa.string(),
    "caveat": pa.string(),
    "method_version": pa.int64(),
    "plugins": pa.list_(pa.string()),
    "chat_template": pa.bool_(),
    "projection": pa.list_(pa.string()),
    "energy": pa.list_(pa.float64()),
    "statistics_rows": pa.int64(),
    "statistics_rank": pa.int64(),
}

WEIGHTED_LATER = ("nlora", "ella", "clora")
"""The constraints that had no λ values of their own in format 1. Where a space searches those, the
name of its study goes on hashing O-LoRA's."""

ADDED_TO_SPACES = {
    "plasticity": (
        "lr_schedule",
        "warmup",
        "weight_decay",
        "optimizer",
        "max_steps",
        "target_modules",
    )
}
"""The ranges that a shipped space has gained. They do not rename its stored studies."""


def _study_from_1(record: Record) -> Record:
    """Take a study's inputs from its command, and let it keep the rules that it began with."""
    given = list(pairwise(shlex.split(record.get("command", ""))))
    given += [word.partition("=")[::2] for _, word in given if re.match(r"--[\w-]+=", word)]
    inputs: Record = {
        flag.removeprefix("--").replace("-", "_"): value
        for flag, value in given
        if flag in ("--preset", "--data", "--benchmark", "--general", "--init-adapter")
    }
    if plugins := [value for flag, value in given if flag == "--plugin"]:
        inputs["plugins"] = plugins
    return {"inputs": inputs, "all_rows": False} | record


def _stage_from_1(record: Record) -> Record:
    return {"facts": {}} | record


def _runs_from_1(rows: Rows, _: Callable[[], Rows]) -> Columns:
    """Give each run the values that it had of the settings that came later."""
    filled = []
    for row in rows:
        then: Record = {"method_version": 1, "plugins": [], "chat_template": False}
        then["caveat"] = _CAVEATS_1.get(row["method"], "")
        if row.get("constraint") is not None:
            tasks = len(row["tasks"])
            then |= {"projection": ["none"] * tasks, "energy": [0.9] * tasks}
            then |= {"statistics_rows": 48, "statistics_rank": 160}
        run = then | {name: value for name, value in row.items() if value is not None}
        is_other_form = "constraint" in run and any(
            set(run.get(name, [None])) != {value} for name, value in _PUBLISHED_FORM_1.items()
        )
        if is_other_form and run.get("label") == "published":
            run["label"] = "at the published λ values"
        filled.append(run)
    return {
        name: pa.array([run.get(name) for run in filled], kind)
        for name, kind in _ADDED_TO_RUNS_1.items()
    }


def _stages_from_1(rows: Rows, runs: Callable[[], Rows]) -> Columns:
    """Work out where λ1 acted: on a first task only after an adapter or a prelude, or by itself."""
    if all(row.get("lambda1_acts") is not None for row in rows):
        return {}
    from_the_start = {
        run["run_id"]
        for run in runs()
        if run.get("init_adapter")
        or run.get("prelude")
        or (run.get("constraint") or [None])[0] in ("nlora", "clora")
    }
    acts = [
        row["position"] > 1 or row["run_id"] in from_the_start
        if row.get("lambda1_acts") is None
        else row["lambda1_acts"]
        for row in rows
    ]
    return {"lambda1_acts": pa.array(acts, pa.bool_())}


def _scores_from_1(rows: Rows, _: Callable[[], Rows]) -> Columns:
    return {"metric": pa.array([row.get("metric") or "exact" for row in rows], pa.string())}


# From format 2
#
# Its files lack the columns that say what trained a stage, and may lack `overlap_rows`, `cut_rows`,
# `data_ids` and `most_common`. Nothing can fill those in, so readers find them null.


def _study_from_2(record: Record) -> Record:
    unknown = dict.fromkeys(("active_at", "error", "places"))
    return unknown | record


def _stage_from_2(record: Record) -> Record:
    return {"trained_with": {}} | record


def _stages_from_2(rows: Rows, runs: Callable[[], Rows]) -> Columns:
    """Give each stage its run's precision, which is certain since the stage's id hashes it."""
    of_run = {run["run_id"]: run.get("precision") for run in runs()}
    precisions = [row.get("precision") or of_run.get(row["run_id"]) for row in rows]
    return {"precision": pa.array(precisions, pa.string())}


# From format 3
#
# Its runs went on from no other, and protected no task. So their `after_run`, `earlier_tasks` and
# `past_id` are rightly null.


def _study_from_3(record: Record) -> Record:
    """Let a study go on scoring every cell in its confirmation, as its stored runs did."""
    return {"samples_cells": False} | record


_TABLE_STEPS: dict[int, dict[str, Callable[[Rows, Callable[[], Rows]], Columns]]] = {
    1: {"runs": _runs_from_1, "stages": _stages_from_1, "scores": _scores_from_1},
    2: {"stages": _stages_from_2},
    3: {},
}
_STEPS: dict[int, dict[Kind, Callable[[Record], Record]]] = {
    1: {"study": _study_from_1, "stage": _stage_from_1},
    2: {"study": _study_from_2, "stage": _stage_from_2},
    3: {"study": _study_from_3},
}


# What the first release of format 1 did not record cannot be filled in as a file is read. These
# functions answer for it.


def may_lack_checksum(version: int) -> bool:
    """Say whether a study's record of this format can be whole without a checksum."""
    return version == 1


def whole_identity(study: Mapping[str, Any], asked: Mapping[str, str]) -> dict[str, str]:
    """Return a study's identity. One that kept none is taken to be as `asked`, where it can be.

    Such a study still tells its command, and through its winners its orders.
    """
    if study.get("identity"):
        return dict(study["identity"])
    known = dict(asked)
    if "command" in study:
        known["command"] = json.dumps(study["command"].split()[1])
    orders, chose_its_order = (
        sorted(study.get("winners", {})),
        "curriculum" in asked.get("strategy", ""),
    )
    if orders and not chose_its_order and orders != sorted(json.loads(asked["tasks"]).split(" ")):
        known["tasks"] = json.dumps(" ".join(orders))
    return known


def is_study_of(study: Mapping[str, Any] | None, order_name: str) -> bool:
    """Say whether a study whose name left out its tasks is the study of this order."""
    if not study:
        return False
    if study.get("identity"):
        return bool(study["identity"].get("tasks") == json.dumps(order_name))
    tasks = re.search(r"--tasks[ =]('[^']*'|\S+)", study.get("command", ""))
    typed = re.sub(r"[\s']", "", tasks[1]).casefold() if tasks else None
    # Tasks that came from a plan's file went by the plan's name, which is part of the study's.
    return order_name in study.get("winners", {}) or typed in (None, order_name.casefold())


def may_have_won(run: Mapping[str, Any], study: Mapping[str, Any]) -> bool:
    """Say whether a run is a whole trial of a search whose winner is not on record.

    Searches of different tasks could share one name, and then only the last winner was kept.
    """
    is_whole_trial = (run["role"], run["status"]) == ("trial", "complete")
    return is_whole_trial and run["task_order"] not in study.get("winners", {})


def tasks_of_study(files: Files, study: str) -> tuple[dict[str, Record], str]:
    """Read the task definitions of runs that have no `task_ids`. Also returns their file's name."""
    name = f"studies/{study}/tasks.json"
    return (files.read_json(name) or {}).get("tasks", {}), name


def has_early_task_defaults(run: Mapping[str, Any]) -> bool:
    """Say whether a run is from before choices and turns were read, and test rows kept apart."""
    return run.get("overlap_rows") is None
