"""A run's rows in the `runs`, `stages`, `scores` and `watched` tables."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np

from olora_ray import __version__
from olora_ray.recipe import digest
from olora_ray.settings.schema import HELPERS
from olora_ray.store import tables
from olora_ray.study.planner import Planner
from olora_ray.study.run import Outcome
from olora_ray.study.walk import Route


def record(planner: Planner, outcome: Outcome, workers: int, heir_of: Collection[str] = ()) -> None:
    """Write the rows, unless they are there already.

    Args:
        heir_of: runs that get no rows of their own, and whose stages count as trained by this one.
    """
    route, files = planner.route(outcome.run), planner.files
    checksums = [result.record.checksum for result in outcome.results]
    notes = {"outcome": digest(checksums, outcome.error)}
    notes |= {"forecast": route.forecast.id} if route.forecast else {}
    parts = {
        "stages": _stages(route, outcome, {route.run_id, *heir_of}),
        "scores": _scores(route, outcome),
        **({"watched": _watched(planner, route, outcome)} if outcome.run.settings.watch else {}),
        "runs": [_run(planner, route, outcome, workers)],  # Last: it makes the run visible.
    }
    for table, rows in parts.items():
        stored = tables.read_part(files, table, route.run_id)
        if stored is None or not notes.items() <= stored[1].items():
            tables.write_part(files, table, route.run_id, tables.from_rows(table, rows), notes)


def _run(planner: Planner, route: Route, outcome: Outcome, workers: int) -> dict[str, Any]:
    run, helpers = outcome.run, planner.helpers(outcome.run.settings)
    positions = range(1, len(run.order) + 1)
    has_prelude = run.settings.prelude and outcome.results
    return {
        **dict(run.settings),
        "alpha": [run.settings.stage(position).alpha for position in positions],
        **dict.fromkeys(run.settings.unused),
        "prelude": route.stages[0].task if run.settings.prelude else None,
        "prelude_stage_id": route.stages[0].id if has_prelude else None,
        "prelude_checksum": outcome.results[0].record.checksum if has_prelude else None,
        "run_id": route.run_id,
        "study": planner.study,
        "role": run.role,
        "label": run.label,
        "trial": run.trial,
        "twin_id": run.twin_id,
        "method": route.base.method,
        "task_order": run.order.name,
        "tasks": run.order.tasks,
        "seed": run.seed,
        "model": route.base.source,
        "model_revision": route.base.revision,
        **dict.fromkeys(HELPERS),
        **{name: helper.name for name, helper in helpers.items()},
        **{f"{name}_revision": helper.revision for name, helper in helpers.items()},
        "init_adapter": route.initial or None,
        "precision": route.base.precision,
        "data_source": planner.datasets.source.name,
        "caveat": run.settings.caveat,
        "status": outcome.status,
        "error": outcome.error,
        "positions": outcome.position,
        "ended_at": datetime.now(UTC),
        "workers": workers,
        **_versions(),
    }


def _stages(route: Route, outcome: Outcome, own: set[str]) -> list[dict[str, Any]]:
    return [
        {
            **outcome.run.settings.at(stage.position),
            **dict.fromkeys(outcome.run.settings.unused),
            **vars(result.record),
            **result.record.facts,
            "run_id": route.run_id,
            "position": stage.position,
            "task": stage.task,
            "stage_id": stage.id,
            "parent_id": stage.parent_id,
            "reused": result.record.trained_for not in own,
            "eval_seconds": result.eval_seconds,
            "forecast": result.forecast,
        }
        for stage in route.stages
        if 0 < stage.position <= outcome.position
        for result in [outcome.results[stage.position]]
    ]


def _scores(route: Route, outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {
            "run_id": route.run_id,
            "position": position,
            "eval_task": evaluation.task,
            "split": evaluation.split,
            "eval_id": evaluation.id,
            "accuracy": answers.accuracy,
            "loss": float(answers.loss.mean()),
            "examples": len(answers.correct),
            "invalid": None if answers.valid is None else 100 * float((~answers.valid).mean()),
            "stage_id": route.id_at(position),
        }
        for position, result in enumerate(outcome.results)
        for evaluation, answers in result.answers.items()
        if evaluation.split != "watched"
    ]


def _watched(planner: Planner, route: Route, outcome: Outcome) -> list[dict[str, Any]]:
    rows = []
    for position, result in enumerate(outcome.results):
        for evaluation, answers in result.answers.items():
            if evaluation.split != "watched":
                continue
            subjects = planner.datasets.subjects(evaluation.task, answers.example_id.tolist())
            for subject in sorted(set(subjects)):
                own = np.array(subjects) == subject
                rows.append({
                    "run_id": route.run_id,
                    "position": position,
                    "eval_task": evaluation.task,
                    "subject": subject,
                    "eval_id": evaluation.id,
                    "accuracy": 100 * float(answers.correct[own].mean()),
                    "loss": float(answers.loss[own].mean()),
                    "examples": int(own.sum()),
                    "stage_id": route.id_at(position),
                })  # fmt: skip
    return rows


@cache
def _versions() -> dict[str, str]:
    others = (name for name in tables.LIBRARIES if name != "olora_ray")
    versions = {"olora_ray": __version__} | {name: metadata.version(name) for name in others}
    return {f"{name}_version": version for name, version in versions.items()}
