"""Every study and run of a results location, with its state, progress and cost."""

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
    """Entries hold plain values, so that they can be printed as JSON."""

    results: Results
    studies: list[Entry]
    runs: list[Entry]
    """Those that have ended, then those that are under way."""

    def study(self, name: str) -> Entry:
        names = {entry["study"]: entry for entry in self.studies}
        if name not in names:
            hint = suggest(name, names) if names else "It has none."
            raise InputError(f"{self.results.files.location} has no study {quote(name)}.\n{hint}")
        return names[name]

    def runs_of(self, study: str) -> list[Entry]:
        return [run for run in self.runs if run["study"] == self.study(study)["study"]]


def overview(location: str) -> Overview:
    results = load(location)
    records, runs = all_studies(results.files), _ended_runs(results)
    known, studies = {run["run_id"] for run in runs}, []
    for name in dict.fromkeys([*results.runs.study, *records]):
        # Imported logs, and tables that were copied alone, have no record.
        record = records.get(name, {"winners": {}})
        status = read_status(results.files, name, record)
        own = [run for run in runs if run["study"] == name]
        going = [run for run in status.get("runs", []) if run["run_id"] not in known]
        runs += [
            run | {"study": name, "state": "running" if run["positions"] else "waiting"}
            for run in going
        ]
        studies.append(
            {"study": name, "state": status["state"], "error": status.get("error")}
            | {key: status.get(key) for key in ("stages_done", "stages", "seconds_left")}
            | {"runs": len(own), "failed": sum(run["state"] == "failed" for run in own)}
            | {"under_way": len(going), "worker_seconds": sum(r["worker_seconds"] for r in own)}
            | {"active_at": status.get("at") or (own[-1]["ended_at"] if own else None)}
            | {"winners": record.get("winners", {}), "command": record.get("command")}
        )
    return Overview(results, sorted(studies, key=lambda entry: entry["active_at"] or ""), runs)


def as_entries(rows: pd.DataFrame) -> list[Entry]:
    return list(json.loads(rows.to_json(orient="records", date_format="iso")))


def _ended_runs(results: Results) -> list[Entry]:
    """A stage costs the run that it was trained for."""
    runs, stages = results.runs, results.stages[~results.stages.reused.eq(True)]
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
