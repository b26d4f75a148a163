"""Every study and run of a store, with its state, progress and cost."""

import json
from dataclasses import dataclass
from typing import Any

import pandas as pd

from olora_ray.analysis.loading import load
from olora_ray.analysis.results import Results
from olora_ray.store.studies import all_studies, read_status
from olora_ray.utils.errors import InputError, quote, suggest

Entry = dict[str, Any]

_RUN = ["run_id", "study", "role", "label", "method", "task_order", "seed", "positions"]


@dataclass(frozen=True)
class Overview:
    """A store's studies and runs. The entries hold plain values, which can be printed as JSON."""

    results: Results
    studies: list[Entry]
    runs: list[Entry]
    """The runs that have ended, then those that are under way."""

    def study(self, name: str) -> Entry:
        names = {entry["study"]: entry for entry in self.studies}
        if name not in names:
            hint = suggest(name, names) if names else "It has none."
            raise InputError(f"{self.results.files.location} has no study {quote(name)}.\n{hint}")
        return names[name]

    def runs_of(self, study: str) -> list[Entry]:
        return [run for run in self.runs if run["study"] == self.study(study)["study"]]


def overview(location: str) -> Overview:
    """Read the tables and each study's status. The study that was active last comes last."""
    results = load(location)
    records = all_studies(results.files)
    runs = _ended_runs(results)
    known = {run["run_id"] for run in runs}
    studies = []
    for name in dict.fromkeys([*results.runs.study, *records]):
        # Imported logs, and tables that were copied alone, have no record.
        record = records.get(name, {"winners": {}})
        status = read_status(results.files, name, record)
        own = [run for run in runs if run["study"] == name]
        under_way = [run for run in status.get("runs", []) if run["run_id"] not in known]
        runs += [
            run | {"study": name, "state": "running" if run["positions"] else "waiting"}
            for run in under_way
        ]
        studies.append(
            {"study": name, "state": status["state"], "error": status.get("error")}
            | {key: status.get(key) for key in ("stages_done", "stages", "seconds_left")}
            | {"runs": len(own), "failed": sum(run["state"] == "failed" for run in own)}
            | {"under_way": len(under_way), "worker_seconds": sum(r["worker_seconds"] for r in own)}
            | {"active_at": status.get("at") or (own[-1]["ended_at"] if own else None)}
            | {"winners": record.get("winners", {}), "command": record.get("command")}
        )
    return Overview(results, sorted(studies, key=lambda entry: entry["active_at"] or ""), runs)


def as_entries(rows: pd.DataFrame) -> list[Entry]:
    """Turn a data frame's rows into dictionaries of plain values."""
    return list(json.loads(rows.to_json(orient="records", date_format="iso")))


def _ended_runs(results: Results) -> list[Entry]:
    """Describe each recorded run. A stage's time counts toward the run that it was trained for."""
    runs = results.runs
    stages = results.stages[~results.stages.reused.eq(True)]
    seconds = stages[["train_seconds", "eval_seconds"]].sum(axis=1).groupby(stages.run_id).sum()
    scores = results.metrics.sort_values("split").drop_duplicates("run_id").set_index("run_id")
    return as_entries(
        runs[_RUN].assign(
            tasks=runs.tasks.map(len),
            state=runs.status,
            split=runs.run_id.map(scores.split),
            average_accuracy=runs.run_id.map(scores.average_accuracy),
            worker_seconds=runs.run_id.map(seconds).fillna(0) * runs.workers.fillna(1),
            won=runs.won,
            error=runs.error,
            ended_at=runs.ended_at,
        )
    )
