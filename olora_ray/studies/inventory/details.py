"""All that the store knows of one run or one study."""

from typing import Any

from olora_ray.analysis.report import chapters, sentences
from olora_ray.analysis.results import plugin_settings
from olora_ray.domain.accuracy_matrix import METRICS
from olora_ray.settings.declarations import BUILT_IN
from olora_ray.store.studies import LOG, read_study, run_log
from olora_ray.studies.inventory.overview import Entry, Overview, as_entries
from olora_ray.studies.replay import replay_command
from olora_ray.utils.errors import InputError, quote, suggest

_LOG_LINES = 20
_SCORE = ["position", "eval_task", "split", "metric", "accuracy", "loss", "examples"]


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
        "run_list": found.runs_of(name),
        "log": log and "\n".join(log.splitlines()[-_LOG_LINES:]),
        "log_file": log and results.files.describe(f"studies/{name}/{LOG}"),
    }


def _run(found: Overview, entry: Entry) -> Entry:
    results = found.results.only(found.results.runs.run_id == entry["run_id"])
    (row,) = as_entries(results.runs)
    names = [*BUILT_IN, *plugin_settings(results.runs)]
    given = {name: _with_whole_numbers(name, row[name]) for name in names if row[name] is not None}
    settings = {name: _one_if_all_equal(name, value) for name, value in given.items()}
    inputs = (read_study(results.files, entry["study"]) or {}).get("inputs", {})
    is_imported = row["role"] == "imported"
    return {
        **{name: row[name] for name in ("setup", "caveat", "plugins")},
        "generated": row["data_source"] == "generated",
        "task_names": row["tasks"],
        "settings": settings,
        "metrics": as_entries(results.metrics[["split", *METRICS]]),
        "scores": as_entries(results.scores[_SCORE]),
        "replay": None if is_imported else replay_command(row, settings, inputs, results.files),
        "log": _text(found, entry["study"], run_log(entry["run_id"])) if row["error"] else None,
    }


def _with_whole_numbers(name: str, value: Any) -> Any:
    """Turn a setting's counts back into integers. pandas makes floats of them beside a null."""
    if isinstance(value, list):
        return [_with_whole_numbers(name, one) for one in value]
    is_count = name in BUILT_IN and BUILT_IN[name].kind is int
    return int(value) if is_count and value is not None else value


def _one_if_all_equal(name: str, value: Any) -> Any:
    is_per_task = isinstance(value, list) and (name not in BUILT_IN or BUILT_IN[name].per_task)
    return value[0] if is_per_task and len(set(map(repr, value))) == 1 else value


def _text(found: Overview, study: str, name: str) -> str | None:
    content = found.results.files.read(f"studies/{study}/{name}")
    return content.decode(errors="replace") if content else None
