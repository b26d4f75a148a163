"""What stages will cost in disk space and time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean

from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.ids import timing_id
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.methods import method_class
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.settings import Settings
from olora_ray.store.files import Files

_BYTES_PER_ANSWER = 10
_BYTES_PER_FILE = 4096


@dataclass(frozen=True)
class Cost:
    """What one stage takes."""

    disk_bytes: float
    seconds: float | None
    """The time on one group. None until the store has timed the model."""


def mean_cost(planner: Planner, runs: Sequence[Run], stored: Collection[str]) -> Cost:
    """Average the cost over the stages of `runs` that are not stored, or over all if all are."""
    bases = {planner.plan(run).base for run in runs}
    seconds_per_token = {base: planner.files.read_json(_timing_file(base)) for base in bases}
    costs = {}
    for run in runs:
        planned = planner.plan(run)
        for stage in planned.stages:
            evaluations = planned.evaluations[stage.position]
            trained, scored = tokens_of(planner, stage, evaluations)
            pace = seconds_per_token[planned.base]
            seconds = trained * pace["train"] + scored * pace["score"] if pace else None
            costs[stage.id] = Cost(_disk_bytes(planner, run, stage, evaluations), seconds)
    chosen = [cost for key, cost in costs.items() if key not in stored] or list(costs.values())
    times = [cost.seconds for cost in chosen if cost.seconds is not None]
    return Cost(
        fmean(cost.disk_bytes for cost in chosen),
        fmean(times) if len(times) == len(chosen) else None,
    )


def note_timing(planner: Planner, result: RunResult) -> None:
    """Keep the seconds per token of a whole run, for the next estimate."""
    planned = planner.plan(result.run)
    stages = [result.results[stage.position] for stage in planned.stages]
    tokens = tokens_by_stage(planner, [result.run]).values()
    trained, scored = map(sum, zip(*tokens, strict=True))
    pace = {
        "train": sum(stage.record.train_seconds for stage in stages) / trained,
        "score": sum(stage.eval_seconds for stage in stages) / scored,
    }
    planner.files.write_json(_timing_file(planned.base), pace)


def speed_in(files: Files) -> tuple[float, float]:
    """Return the tokens a second of training and of scoring, in a store that timed one model."""
    (name,) = files.listing("timings")
    pace = files.read_json(name) or {}
    return 1 / pace["train"], 1 / pace["score"]


def forget_speed(files: Files) -> None:
    files.delete_folder("timings")


def tokens_of(planner: Planner, stage: Stage, evaluations: Sequence[Evaluation]) -> tuple[int, int]:
    """Count the tokens that a stage trains on, and those that are scored after it."""
    rows = planner.datasets.by_id
    scored = sum(rows[evaluation.rows].tokens for evaluation in evaluations)
    return stage.tokens, scored


def tokens_by_stage(planner: Planner, runs: Sequence[Run]) -> dict[str, tuple[int, int]]:
    return {
        stage.id: tokens_of(planner, stage, planned.evaluations[stage.position])
        for planned in map(planner.plan, runs)
        for stage in planned.stages
    }


def state_bytes(planner: Planner, settings: Settings, stage: Stage) -> int:
    """Return the size of the state that a stage leaves."""
    skeleton = planner.model(settings.model).skeleton
    return 4 * method_class(settings.method).stored_entries(skeleton, stage.settings)


def statistics_bytes(planner: Planner, settings: Settings) -> int:
    """Return the most that one task's statistics take. Projections may share their inputs."""
    if not (settings.keeps_statistics or settings.forecast):
        return 0
    statistics = settings.stage(1).statistics
    return sum(
        2 * width * min(statistics.directions(side), width)
        for shape in planner.shapes(settings.model, settings.target_modules)
        for side, width in zip(("gradients", "inputs"), shape, strict=True)
    )


def _disk_bytes(
    planner: Planner, run: Run, stage: Stage, evaluations: Sequence[Evaluation]
) -> float:
    settings, method = run.settings, run.settings.method_spec
    weights = float(state_bytes(planner, settings, stage))
    if settings.trains_all and not (method.needs_task_id or method.all_at_once):
        weights /= len(run.order)  # A run keeps only the last of its whole models.
    rows = sum(len(planner.datasets.by_id[evaluation.rows]) for evaluation in evaluations)
    small_files = _BYTES_PER_ANSWER * rows + _BYTES_PER_FILE * (len(evaluations) + 2)
    return weights + statistics_bytes(planner, settings) + small_files


def _timing_file(base: ModelSpec) -> str:
    return f"timings/{timing_id(base.revision, base.precision, base.method)}.json"
