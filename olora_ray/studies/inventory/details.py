"""All that the store knows of one run or one study."""

from typing import Any

import numpy as np
import pandas as pd

from olora_ray.analysis.report import chapters, sentences
from olora_ray.analysis.results import plugin_settings
from olora_ray.domain import marks
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.settings.declarations import BUILT_IN
from olora_ray.store.files import Files
from olora_ray.store.studies import LOG, read_study, run_log
from olora_ray.studies.inventory.overview import Entry, Overview, as_entries
from olora_ray.studies.own_inputs import LostInputError
from olora_ray.studies.replay import replay_command
from olora_ray.utils.errors import InputError, quote, suggest

_LOG_LINES = 20
_SCORE = ["position", "eval_task", "split", "metric", "accuracy", "loss", "examples"]
_TRAINED_WITH = ["position", "processor", "precision", "backend", "torch_version"]


def details(found: Overview, name: str) -> Entry:
    """Describe a study, or the run whose id starts with `name`. The entry's `kind` says which."""
    studies = [entry["study"] for entry in found.studies]
    if name in studies:
        return _study(found, name)
    runs = [run for run in found.runs if len(name) > 3 and run["run_id"].startswith(name.lower())]
    if len(runs) != 1:
        problem = f"{len(runs)} runs that start with" if runs else "no run or study"
        hint = suggest(name, studies) if studies and not runs else ""
        raise InputError(
            f"{found.results.files.location} has {problem} {quote(name)}.\n"
            + f"{hint} `olora-ray list --runs` has every run.".strip()
        )
    has_ended = runs[0]["state"] not in ("running", "waiting")
    return {"kind": "run", **runs[0], **(_run(found, runs[0]) if has_ended else {})}


def _study(found: Overview, name: str) -> Entry:
    results = found.results.only(found.results.runs.study == name)
    log = _text(found, name, LOG)
    return {
        "kind": "study",
        **found.study(name),
        "sentences": [line for chapter in chapters(results)[:1] for line in sentences(chapter)],
        "generated": bool((results.runs.data_source == "generated").any()),
        "mark": marks.mark_of(results.runs.data_source, results.runs.model),
        "run_list": found.runs_of(name),
        "log": log and "\n".join(log.splitlines()[-_LOG_LINES:]),
        "log_file": log and results.files.describe(f"studies/{name}/{LOG}"),
    }


def _run(found: Overview, entry: Entry) -> Entry:
    results = found.results.only(found.results.runs.run_id == entry["run_id"])
    row = {name: _plain(value) for name, value in results.runs.iloc[0].items()}
    names = [*BUILT_IN, *plugin_settings(results.runs)]
    given = {name: _with_whole_numbers(name, row[name]) for name in names if row[name] is not None}
    settings = {name: _one_if_all_equal(name, value) for name, value in given.items()}
    return {
        **{name: row[name] for name in ("setup", "caveat", "plugins")},
        "generated": row["data_source"] == "generated",
        "mark": marks.mark_of([row["data_source"]], [row["model"]]),
        "task_names": row["tasks"],
        "settings": settings,
        "metrics": as_entries(results.metrics[["split", *METRICS]]),
        "scores": as_entries(results.scores[_SCORE]),
        "stages": as_entries(results.stages[_TRAINED_WITH]),
        **_replay(row, settings, results.files),
        "log": _text(found, entry["study"], run_log(entry["run_id"])) if row["error"] else None,
    }


def _replay(row: Entry, settings: Entry, files: Files) -> Entry:
    """Return the command that replays a run, or why there is none, or what it cannot vouch for."""
    if row["role"] == "imported":
        return {"replay": None, "replay_note": None}
    try:
        command = replay_command(row, settings, read_study(files, row["study"]) or {}, files)
    except LostInputError as error:
        return {"replay": None, "replay_note": f"It cannot be replayed as things are: {error}"}
    is_unchecked = row["data_source"].startswith("folder:") and not row["data_ids"]
    note = "The run did not record its rows, so it is unknown whether --data still holds them."
    return {"replay": command, "replay_note": note if is_unchecked else None}


def _plain(value: Any) -> Any:
    """Turn a cell into Python's own types. JSON would round a rate, and so name other stages."""
    if isinstance(value, np.ndarray | list):
        return list(map(_plain, value))
    if pd.isna(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def _with_whole_numbers(name: str, value: Any) -> Any:
    """Turn a setting's counts back into integers. pandas makes floats of them beside a null."""
    if isinstance(value, list):
        return [_with_whole_numbers(name, one) for one in value]
    # A plug-in is not loaded here. If its setting is a real number, it takes an integer too.
    may_be_count = name not in BUILT_IN or BUILT_IN[name].kind is int
    return int(value) if may_be_count and isinstance(value, float) and value.is_integer() else value


def _one_if_all_equal(name: str, value: Any) -> Any:
    is_per_task = isinstance(value, list) and (name not in BUILT_IN or BUILT_IN[name].per_task)
    return value[0] if is_per_task and len(set(map(repr, value))) == 1 else value


def _text(found: Overview, study: str, name: str) -> str | None:
    content = found.results.files.read(f"studies/{study}/{name}")
    return content.decode(errors="replace") if content else None
