"""The entries of `list` and `show`, as text for a terminal."""

import textwrap
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby

from olora_ray.analysis.formats import rows_as_terminal
from olora_ray.domain import marks
from olora_ray.domain.labels import EVALUATED
from olora_ray.studies.inventory.overview import Entry
from olora_ray.utils.text import printable, short

_MOST_RUNS = 20


def studies(entries: Sequence[Entry]) -> str:
    """Make a table with a line for each study."""
    rows = [
        {"study": entry["study"], "state": entry["state"], "progress": _progress(entry)}
        | {"runs": entry["runs"], "failed": entry["failed"] or ""}
        | {"worker time": _duration(entry["worker_seconds"])}
        | {"last active (UTC)": (entry["active_at"] or "")[:16].replace("T", " ")}
        for entry in entries
    ]
    return rows_as_terminal(rows) or "No study has started here yet."


def runs(entries: Sequence[Entry]) -> str:
    """Make a table with a line for each run."""
    several = len({run["study"] for run in entries}) > 1
    rows = [
        {"run_id": run["run_id"], "study": run["study"] if several else ""}
        | {
            "label": f"{run['label']} (won)" if run.get("won") else run["label"],
            "role": run["role"],
        }
        | {"order": short(run["task_order"], 24), "seed": run["seed"], "state": run["state"]}
        | {"tasks": f"{run['positions']}/{run['tasks']}", "average": run.get("average_accuracy")}
        | {"split": run.get("split"), "worker time": _duration(run.get("worker_seconds"))}
        for run in entries
    ]
    return rows_as_terminal(rows) or "No run has started yet."


def study(entry: Entry) -> str:
    """Describe one study: its state, winners, findings, latest runs and the end of its log."""
    shown = [run for run in entry["run_list"] if run["state"] != "pruned"][-_MOST_RUNS:]
    more = len(entry["run_list"]) - len(shown)
    note = f"\n… and {more} more: olora-ray list {entry['study']}" if more else ""
    return _paragraphs(
        studies([entry]),
        entry["command"] and f"Resume or extend it: {entry['command']}",
        entry["error"] and f"Cause: {entry['error']}",
        *(f"Winner on {order}: {run_id}" for order, run_id in entry["winners"].items()),
        marks.SENTENCES.get(entry["mark"]),
        "\n".join(textwrap.fill(f"- {s}", 100, subsequent_indent="  ") for s in entry["sentences"]),
        runs(shown) + note,
        entry["log"] and f"The end of {entry['log_file']}:\n{entry['log']}",
    )


def run(entry: Entry) -> str:
    """Describe one run: its settings, its scores and the command that replays it."""
    if "settings" not in entry:
        return runs([entry])
    settings = "  ".join(f"{k}={v}".replace(", ", ",") for k, v in entry["settings"].items())
    return _paragraphs(
        runs([entry]),
        f"Of study {entry['study']}: {entry['setup']}.",
        entry["caveat"] and f"It {entry['caveat']}.",
        marks.SENTENCES.get(entry["mark"]),
        entry["error"] and f"Cause: {entry['error']}",
        entry["log"] and f"Log:\n{entry['log'].rstrip()}",
        textwrap.fill(f"Settings: {settings}", 100, break_long_words=False, break_on_hyphens=False),
        rows_as_terminal(
            [{k.replace("_", " "): v for k, v in row.items()} for row in entry["metrics"]]
        ),
        rows_as_terminal(_by_task(entry)),
        scores([score for score in entry["scores"] if score["split"] == EVALUATED]),
        _trained_on(entry["stages"]),
        entry["replay_note"],
        entry["replay"] and f"Replay it: {entry['replay']}",
    )


def _trained_on(stages: Sequence[Entry]) -> str:
    """Make a table of what trained a run's stages, with one line for those that are alike."""
    rows = []
    for facts, alike in groupby(stages, lambda stage: stage | {"position": None}):
        positions = [stage["position"] for stage in alike]
        span = "–".join(map(str, dict.fromkeys([positions[0], positions[-1]])))
        known = {name.replace("_", " "): value or "unknown" for name, value in facts.items()}
        rows.append(known | {"position": span})
    return rows_as_terminal(rows)


def scores(entries: Sequence[Entry]) -> str:
    """Make a table of the scores that `evaluate` has added."""
    names = {"eval_task": "evaluated on", "position": "after task", "metric": "metric"}
    names |= {"accuracy": "score", "examples": "rows"}
    return rows_as_terminal(
        [{name: score[key] for key, name in names.items()} for score in entries]
    )


def _by_task(entry: Entry) -> list[Entry]:
    cells = {(s["split"], s["position"], s["eval_task"]): s["accuracy"] for s in entry["scores"]}
    return [
        {"position": position, "task": task}
        | {
            f"{row['split']}, {when}": cells.get((row["split"], at, task))
            for row in entry["metrics"]
            for when, at in {"learned": position, "at the end": entry["positions"]}.items()
        }
        for position, task in enumerate(entry["task_names"][: entry["positions"]], start=1)
    ]


def _progress(entry: Entry) -> str:
    if entry["stages"] is None:
        return ""
    left = f", {_duration(entry['seconds_left'])} left" if entry["seconds_left"] else ""
    return f"{entry['stages_done']}/{entry['stages']} stages{left}"


def _duration(seconds: float | None) -> str:
    return "" if seconds is None else str(timedelta(seconds=round(seconds)))


def _paragraphs(*texts: str | None) -> str:
    return "\n\n".join("\n".join(map(printable, text.split("\n"))) for text in texts if text)
