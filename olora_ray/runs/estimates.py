"""What stages will cost in disk and time."""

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
    """On one group. None until the store has timed the model."""


def mean_cost(planner: Planner, runs: Sequence[Run], stored: Collection[str]) -> Cost:
    """The mean over the stages of `runs` that are not stored, or over all if all are."""
    costs = {}
    rates = {base: planner.files.read_json(_name(base)) for base in _bases(planner, runs)}
    for run in runs:
        plan = planner.plan(run)
        for stage in plan.stages:
            cells = plan.evaluations[stage.position]
            rows = sum(len(planner.datasets.by_id[cell.rows]) for cell in cells)
            disk = 4 * _kept_numbers(planner, run.settings, stage) + _BYTES_PER_ANSWER * rows
            disk += statistics_bytes(planner, run.settings)
            trained, scored = tokens_of(planner, stage, cells)
            rate = rates[plan.base]
            seconds = trained * rate["train"] + scored * rate["score"] if rate else None
            costs[stage.id] = Cost(disk + _BYTES_PER_FILE * (len(cells) + 2), seconds)
    chosen = [cost for key, cost in costs.items() if key not in stored] or list(costs.values())
    times = [cost.seconds for cost in chosen if cost.seconds is not None]
    return Cost(
        fmean(cost.disk_bytes for cost in chosen),
        fmean(times) if len(times) == len(chosen) else None,
    )


def note_timing(planner: Planner, outcome: RunResult) -> None:
    """Keep the seconds per token of a whole run, for the next estimate."""
    plan = planner.plan(outcome.run)
    results = [outcome.results[stage.position] for stage in plan.stages]
    tokens = tokens_by_stage(planner, [outcome.run]).values()
    trained, scored = map(sum, zip(*tokens, strict=True))
    rates = {
        "train": sum(result.record.train_seconds for result in results) / trained,
        "score": sum(result.eval_seconds for result in results) / scored,
    }
    planner.files.write_json(_name(plan.base), rates)


def speed_in(files: Files) -> tuple[float, float]:
    """Tokens a second in training and in scoring, for a store that has timed one model."""
    (name,) = files.listing("timings")
    rates = files.read_json(name) or {}
    return 1 / rates["train"], 1 / rates["score"]


def tokens_of(planner: Planner, stage: Stage, cells: Sequence[Evaluation]) -> tuple[int, int]:
    """Those that a stage trains on, and those that are scored after it."""
    rows = planner.datasets.by_id
    scored = sum(rows[cell.rows].tokens for cell in cells)
    return rows[stage.rows].tokens * stage.settings.epochs, scored


def tokens_by_stage(planner: Planner, runs: Sequence[Run]) -> dict[str, tuple[int, int]]:
    return {
        stage.id: tokens_of(planner, stage, plan.evaluations[stage.position])
        for plan in map(planner.plan, runs)
        for stage in plan.stages
    }


def _bases(planner: Planner, runs: Sequence[Run]) -> set[ModelSpec]:
    return {planner.plan(run).base for run in runs}


def state_bytes(planner: Planner, settings: Settings, stage: Stage) -> float:
    return 4 * _kept_numbers(planner, settings, stage)


def _kept_numbers(planner: Planner, settings: Settings, stage: Stage) -> float:
    """The size of a stage's weights. Of whole models, a run keeps only the last."""
    unused, skeleton = settings.unused, planner.model(settings.model).skeleton
    if size := method_class(settings.method).size(skeleton, stage.settings):
        return float(size)
    if "prompt_length" not in unused:
        prompts = 1 if "pool_size" in unused else settings.pool_size
        return float(
            prompts * settings.prompt_length * skeleton.get_input_embeddings().embedding_dim
        )
    copies = 1 if "fisher_rows" in unused else 3
    if not settings.trains_all:
        widths = sum(map(sum, planner.shapes(settings.model, settings.target_modules)))
        return float(copies * stage.settings.rank * widths)
    keeps_last = not (settings.method_spec.needs_task_id or settings.method_spec.all_at_once)
    return float(copies * skeleton.num_parameters() / (len(settings.rank) if keeps_last else 1))


def statistics_bytes(planner: Planner, settings: Settings) -> int:
    """At most, since projections may share their inputs."""
    if not (settings.keeps_statistics or settings.forecast):
        return 0
    recipe = settings.stage(1).statistics
    return sum(
        2 * width * min(recipe.directions(side), width)
        for shape in planner.shapes(settings.model, settings.target_modules)
        for side, width in zip(("gradients", "inputs"), shape, strict=True)
    )


def _name(base: ModelSpec) -> str:
    return f"timings/{timing_id(base.revision, base.precision, base.method)}.json"
