"""Store the logs of the O-LoRA authors' scripts as runs.

The logs lie in `<run>/outputs/<position>-<task>/all_results.json`.
"""

import hashlib
import json
import os
import re
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.data.orders import Order
from olora_ray.domain.evaluation import EXACT
from olora_ray.store.files import Files
from olora_ray.store.tables import from_rows, write_part
from olora_ray.utils.errors import InputError, quote

STUDY = "imported"

_LOG = "all_results.json"
_STAGE = re.compile(r"([0-9]+)-(.+)")
_ROUGE_L = "rouge_l"
_KEYS = {
    EXACT: ("predict_exact_match_for_",),
    _ROUGE_L: ("predict_eval_rougeL_for_", "predict_rougeL_for_"),
}
"""For each metric, how the key of a task's score starts in the logs of O-LoRA and its forks."""
_OF_SUPERNI = re.compile(r"task[0-9]+_.+", re.IGNORECASE)
_SPELLING = {task.casefold(): task for task in BENCHMARK}


def import_logs(folder: str | os.PathLike[str], location: str | os.PathLike[str]) -> list[str]:
    """Store every run under `folder` in the study "imported", and return their ids.

    A run is known by its folder, so importing it again replaces it. Nothing is stored unless
    every log is sound.
    """
    root = Path(folder).expanduser().resolve()
    logs = [log for log in root.rglob(_LOG) if _STAGE.fullmatch(log.parent.name)]
    outputs = sorted({log.parent.parent for log in logs})
    if not outputs:
        problem = f"holds no <position>-<task>/{_LOG}" if root.is_dir() else "is not a folder"
        raise InputError(
            f"--import: {folder} {problem}.\n"
            f"Give the folder of one or more runs, such as the one with outputs/1-dbpedia/{_LOG}."
        )
    homes = [path.parent if path.name == "outputs" else path for path in outputs]
    names = Counter(home.name for home in homes)
    runs = [
        _read_run(path, home.name if names[home.name] == 1 else os.path.relpath(home, root))
        for path, home in zip(outputs, homes, strict=True)
    ]
    files = Files(location)
    try:
        for run in runs:
            for table, rows in run.items():
                write_part(files, table, run["runs"][0]["run_id"], from_rows(table, rows))
    except OSError as error:
        raise InputError(
            f"the store {files.location} cannot be written: {error.strerror or error}."
        ) from None
    return [run["runs"][0]["run_id"] for run in runs]


def _read_run(outputs: Path, label: str) -> dict[str, list[dict[str, Any]]]:
    """Return a run's rows by table, with the tables in the sequence in which to write them."""
    folders = sorted(
        (int(match[1]), _SPELLING.get(match[2].casefold(), str(match[2])), path)
        for path in outputs.iterdir()
        if path.is_dir() and (match := _STAGE.fullmatch(path.name))
    )
    positions = [position for position, _, _ in folders]
    if positions != list(range(1, len(folders) + 1)):
        raise InputError(
            f"{outputs} has folders for positions {', '.join(map(str, positions))}.\n"
            "A run needs exactly one <position>-<task> folder for each position from 1."
        )
    tasks = [task for _, task, _ in folders]
    run_id = hashlib.sha256(os.fsencode(outputs)).hexdigest()[:20]
    stages, scores, ended = [], [], 0.0
    for position, task, path in folders:
        file = path / _LOG
        if not file.exists():  # The script stopped there, or is still running.
            continue
        log, ended = _read_log(file), max(ended, file.stat().st_mtime)
        place = {"run_id": run_id, "position": position, "stage_id": f"{run_id}-{position}"}
        stages.append(
            place
            | {"task": task, "parent_id": f"{run_id}-{position - 1}", "reused": False}
            | {"train_seconds": _number(log, "train_runtime", file)}
            | {"eval_seconds": _number(log, "predict_runtime", file)}
        )
        # A log also scores whole families of tasks. Only the order's own tasks are looked up.
        found = {name: _score(log, name, file) for name in tasks}
        if found[task] is None and any(re.match("predict_.*_for_", key) for key in log):
            key = _KEYS[_metric_of(task)][0] + task
            raise InputError(
                f"{file} has no {key}, though its folder is named for that task.\n"
                "Name the folder <position>-<task>, with the task as the log spells it."
            )
        scores += [
            place
            | {"eval_task": name, "split": "test", "eval_id": name, "accuracy": accuracy}
            | {"metric": _metric_of(name)}
            for name, accuracy in found.items()
            if accuracy is not None
        ]
    if not scores:
        start = _KEYS[_metric_of(tasks[0])][0]
        raise InputError(f"{outputs}: no {_LOG} there has a {start}<task> entry.")
    reached = stages[-1]["position"]
    run = {
        "run_id": run_id,
        "study": STUDY,
        "role": "imported",
        "label": label,
        "task_order": Order.of(tasks).name,
        "tasks": tasks,
        "data_source": "imported",
        "status": "complete" if reached == len(tasks) else "failed",
        "error": None if reached == len(tasks) else f"no {_LOG} after position {reached}",
        "positions": reached,
        "ended_at": datetime.fromtimestamp(int(ended), UTC),
        "scoring": "generate",
        "caveat": "",
        "method_version": 1,
        "plugins": [],
        "chat_template": False,
    }
    return {"stages": stages, "scores": scores, "runs": [run]}


def _metric_of(task: str) -> str:
    """Return the metric that a task is published with. A log has both for every task."""
    return _ROUGE_L if _OF_SUPERNI.fullmatch(task) else EXACT


def _score(log: dict[str, Any], task: str, file: Path) -> float | None:
    scores = (_number(log, start + task, file, 100) for start in _KEYS[_metric_of(task)])
    return next((score for score in scores if score is not None), None)


def _read_log(file: Path) -> dict[str, Any]:
    try:
        log = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as JSON: {error}") from None
    if not isinstance(log, dict):
        raise InputError(f"{file} holds {quote(log)}, but it must be a JSON object of scores.")
    return {key.casefold(): value for key, value in log.items()}


def _number(log: dict[str, Any], key: str, file: Path, most: float = 1e9) -> float | None:
    value = log.get(key.casefold())
    if value is None:
        return None
    if type(value) not in (int, float) or not 0 <= value <= most:
        raise InputError(
            f"{file}: {key} is {quote(value)}, but must be a number from 0 to {most:g}."
        )
    return float(value)
