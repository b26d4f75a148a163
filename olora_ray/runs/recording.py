"""A run's rows in the `runs`, `stages`, `scores`, `watched` and `forecasts` tables."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import numpy as np

from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.domain.forecast import points_lost
from olora_ray.domain.ids import run_content_id, statistics_id
from olora_ray.domain.labels import REPLACED
from olora_ray.domain.steps import LOGGED
from olora_ray.methods import method_class
from olora_ray.runs import data_ids
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.datasets import Part
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run, RunResult
from olora_ray.settings.declarations import COMPONENT_SETTINGS, EXECUTION, HELPERS
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.store.pasts import save_past
from olora_ray.store.stages import Job, StageResult
from olora_ray.utils.versions import library_versions

_LOGGED_STEPS = 20


def record(planner: Planner, run_result: RunResult, absorbed_runs: Collection[str] = ()) -> None:
    """Write a run's rows into the tables, unless they are there already.

    Args:
        absorbed_runs: the ids of runs that get no rows. Their stages count as this run's own.
    """
    planned = planner.plan(run_result.run)
    files = planner.files
    checksums = [result.record.checksum for result in run_result.results]
    notes = {"outcome": run_content_id(checksums, run_result.error)}
    if planned.forecast:
        notes["forecast"] = statistics_id(planned.forecast)
    parts = {
        "stages": lambda: _stages(planned, run_result, {planned.run_id, *absorbed_runs}),
        "scores": lambda: _scores(planner, planned, run_result),
        "watched": lambda: _watched(planner, planned, run_result),
        "forecasts": lambda: _forecasts(run_result),
        # This one is written last, since it makes the run visible.
        "runs": lambda: [_run(planner, planned, run_result)],
    }
    if not run_result.run.settings.watch:
        del parts["watched"]
    if planned.foresight:
        notes["foresight"] = planned.foresight.id
    else:
        del parts["forecasts"]
    if planned.past.tasks:
        save_past(files, planned.past)
    for table, rows in parts.items():
        stored = tables.read_part(files, table, planned.run_id, ["run_id", "label"])
        # A run that was marked as a replaced winner gets its label back, since it may win again.
        if stored is None or not notes.items() <= stored[1].items() or REPLACED in stored[1]:
            tables.write_part(files, table, planned.run_id, tables.from_rows(table, rows()), notes)
        elif table == "runs" and stored[0]["label"].to_pylist() != [run_result.run.label]:
            _relabel(files, planned.run_id, run_result.run.label, {})


def mark_replaced(files: Files, run_id: str, label: str) -> None:
    """Mark a stored run as a winner that was replaced, and give it this label."""
    _relabel(files, run_id, label, {REPLACED: "true"})


def _relabel(files: Files, run_id: str, label: str, further_notes: dict[str, str]) -> None:
    if (stored := tables.read_part(files, "runs", run_id)) and REPLACED not in stored[1]:
        rows, notes = stored
        rows = rows.set_column(rows.column_names.index("label"), "label", [[label]])
        tables.write_part(files, "runs", run_id, rows, notes | further_notes)


def failure_report(files: Files, job: Job, result: StageResult) -> str:
    """Write out why a job failed, with the worker's traceback or the steps before it diverged."""
    parts = [f"Stage {job.stage_id}: {result.record.error}", result.traceback]
    if steps := tables.read_part(files, "steps", job.stage_id):
        rows = steps[0].to_pandas().drop(columns="stage_id")
        until = np.append(
            np.isfinite(rows[list(LOGGED)].to_numpy(float)).all(axis=1), False
        ).argmin()
        parts.append(rows.iloc[: until + 1].tail(_LOGGED_STEPS).to_string(index=False))
    return "\n\n".join(filter(None, parts)) + "\n"


def settings_in_use(planner: Planner, run: Run) -> dict[str, Any]:
    """Return a run's settings, without those of other methods and of plug-ins that it lacks."""
    own = {name for component in planner.components(run) for name in component.settings}
    idle = run.settings.unused.union(name for name in COMPONENT_SETTINGS if name not in own)
    values = {name: value for name, value in run.settings if name not in idle}
    if "alpha" in values:
        values["alpha"] = [run.settings.stage(p + 1).alpha for p in range(len(run.order))]
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def config_of(planner: Planner, run: Run) -> dict[str, Any]:
    """Return what Ray Tune and the trackers show of a run."""
    names = {"run_id": planner.plan(run).run_id, "label": str(run.label)}
    order = {"task_order": run.order.name, "tasks": list(run.order.tasks)}
    return {**names, **order, **settings_in_use(planner, run)}


def plugin_tags(planner: Planner, run: Run) -> list[str]:
    """List the kind, name and version of each component that a run takes from a plug-in."""
    return sorted(component.tag for component in planner.components(run) if component.tag)


def _run(planner: Planner, planned: PlannedRun, run_result: RunResult) -> dict[str, Any]:
    run = run_result.run
    helpers = planner.helpers(run.settings)
    has_prelude = run.settings.prelude and run_result.results
    is_chat = run.settings.chat_template
    return {
        **settings_in_use(planner, run),
        "prelude": planned.stages[0].task if run.settings.prelude else None,
        "prelude_stage_id": planned.stages[0].id if has_prelude else None,
        "prelude_checksum": run_result.results[0].record.checksum if has_prelude else None,
        "run_id": planned.run_id,
        "study": planner.study,
        "role": run.role,
        "label": run.label,
        "trial": run.trial,
        "twin_id": run.twin_id,
        "method": planned.base.method,
        "method_version": method_class(planned.base.method).version,
        "plugins": plugin_tags(planner, run),
        "task_ids": [planner.datasets.task(task).id for task in run.order.tasks],
        "overlap_rows": list(map(planner.datasets.source.overlap_rows, run.order.tasks)),
        "cut_rows": [_cut_rows(planner, run, task) for task in run.order.tasks],
        "data_ids": data_ids.of_run(run, planner.datasets) or None,
        "prelude_rows_id": planned.stages[0].rows if run.settings.prelude else None,
        "chat_frame": planner.model(run.settings.model).chat_frame if is_chat else None,
        "task_order": run.order.name,
        "tasks": run.order.tasks,
        "seed": run.seed,
        "model": planned.base.source,
        "model_revision": planned.base.revision,
        **dict.fromkeys(HELPERS),
        **{name: helper.name for name, helper in helpers.items()},
        **{f"{name}_revision": helper.revision for name, helper in helpers.items()},
        "init_adapter": planned.initial or None,
        "after_run": planned.past.run and planned.past.run.name,
        "earlier_tasks": planned.past.learned or None,
        "past_id": planned.past.id if planned.past.tasks else None,
        "precision": planned.base.precision,
        "data_source": planner.datasets.source.name,
        "caveat": run.settings.caveat,
        "status": run_result.status,
        "error": run_result.error,
        "positions": run_result.position,
        "ended_at": datetime.now(UTC),
        **library_versions(tables.LIBRARIES),
        **_trained_with(planned, run_result),
    }


def _trained_with(planned: PlannedRun, run_result: RunResult) -> dict[str, Any]:
    """Return what the run's stages were trained with. A value is None unless all agree on it.

    `workers` is the last stage's, since any stages that the run has paid for come last.
    """
    reached = run_result.results
    stages = [reached[s.position].record for s in planned.stages if s.position < len(reached)]
    known = [record.trained_with for record in stages] or [{}]
    names = "device", *EXECUTION, *(f"{library}_version" for library in tables.WORKER_LIBRARIES)
    values = {name: {own.get(name) for own in known} for name in names}
    agreed = {name: seen.pop() if len(seen) == 1 else None for name, seen in values.items()}
    return agreed | {"workers": known[-1].get("workers")}


def _cut_rows(planner: Planner, run: Run, task: str) -> int:
    datasets, model = planner.datasets, planner.model(run.settings.model)
    parts: tuple[Part, ...] = ("train", *run.splits)
    return sum(datasets.examples(task, part, run.settings, model).truncated for part in parts)


def _stages(planned: PlannedRun, run_result: RunResult, own: set[str]) -> list[dict[str, Any]]:
    settings = run_result.run.settings
    rows = []
    for stage, lambda1_acts in zip(planned.stages, planned.lambda1_acts, strict=True):
        if not 0 < stage.position <= run_result.position:
            continue
        result = run_result.results[stage.position]
        rows.append(
            {
                **settings.at(stage.position),
                **dict.fromkeys(settings.unused),
                **vars(result.record),
                **result.record.facts,
                **result.record.trained_with,
                "precision": planned.base.precision,
                "run_id": planned.run_id,
                "position": stage.position,
                "task": stage.task,
                "stage_id": stage.id,
                "parent_id": stage.parent_id,
                "reused": result.record.trained_for not in own,
                "eval_seconds": result.eval_seconds,
                "forecast": result.forecast,
                "lambda1_acts": lambda1_acts,
                "rows_id": stage.rows,
            }
        )
    return rows


def score_row(
    run_id: str, position: int, stage_id: str, evaluation: Evaluation, answers: Answers
) -> dict[str, Any]:
    """Make a row of the `scores` table."""
    return {
        "run_id": run_id,
        "position": position,
        "eval_task": evaluation.task,
        "split": evaluation.split,
        "eval_id": evaluation.id,
        "accuracy": answers.accuracy,
        "loss": float(answers.loss.mean()),
        "examples": len(answers.correct),
        "invalid": None if answers.valid is None else 100 * float((~answers.valid).mean()),
        "stage_id": stage_id,
        "metric": evaluation.metric.name,
    }


def _scores(planner: Planner, planned: PlannedRun, run_result: RunResult) -> list[dict[str, Any]]:
    return [
        score_row(planned.run_id, position, planned.id_at(position), evaluation, answers)
        | {"most_common": planner.datasets.most_common(evaluation)}
        for position, result in enumerate(run_result.results)
        for evaluation, answers in result.answers.items()
        if evaluation.split != "watched"
    ]


def _forecasts(run_result: RunResult) -> list[dict[str, Any]]:
    return [
        {"run_id": run_result.run_id, "position": position, "eval_task": task}
        | {"nats": nats, "points": points_lost(nats)}
        for position, result in enumerate(run_result.results)
        for task, nats in result.foreseen.items()
    ]


def _watched(planner: Planner, planned: PlannedRun, run_result: RunResult) -> list[dict[str, Any]]:
    rows = []
    for position, result in enumerate(run_result.results):
        for evaluation, answers in result.answers.items():
            if evaluation.split != "watched":
                continue
            subjects = planner.datasets.subjects(evaluation.task, answers.example_id.tolist())
            for subject in sorted(set(subjects)):
                own = np.array(subjects) == subject
                rows.append(
                    {
                        "run_id": planned.run_id,
                        "position": position,
                        "eval_task": evaluation.task,
                        "subject": subject,
                        "eval_id": evaluation.id,
                        "accuracy": 100 * float(answers.correct[own].mean()),
                        "loss": float(answers.loss[own].mean()),
                        "examples": int(own.sum()),
                        "stage_id": planned.id_at(position),
                    }
                )
    return rows
