"""Which tasks are scored after each stage, and how."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from olora_ray.data.tasks import Task
from olora_ray.domain.evaluation import EXACT, Evaluation, Metric
from olora_ray.domain.examples import Split
from olora_ray.plugins.registry import METRICS
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo


def evaluation_of(
    task: str, split: Split, settings: Settings, datasets: Datasets, model: "ModelInfo"
) -> Evaluation:
    rows = datasets.id_of(task, split, settings, model)
    how = Evaluation(task, split, rows, settings.scoring, settings.max_target_tokens)
    if settings.shows_rows and model.is_decoder_only:  # In revision 0 they had no end tokens.
        how = replace(how, revision=1)
    metric = metric_of(datasets.task(task), settings)
    if len(model.end_tokens) > 1 and split != "watched":  # Only the first once ended an answer.
        how = replace(how, revision=how.revision + 2)
    if split == "watched":
        return replace(how, scoring="likeliest", metric=Metric(unicode=metric.unicode))
    return replace(how, scoring=how.scoring if metric.name == EXACT else "generate", metric=metric)


def metric_of(task: Task, settings: Settings) -> Metric:
    spec = METRICS[task.metric]
    own = tuple((key, getattr(settings, key)) for key in spec.settings)
    return Metric(task.metric, spec.tag, own, task.unicode)


def scored_tasks(run: Run, position: int) -> tuple[str, ...]:
    """Return the tasks that are scored after `position`."""
    tasks, matrix, last = run.order.tasks, run.settings.matrix, run.until or len(run.order)
    if matrix == "transfer":
        return tasks[: position + 1] if position else tasks
    if matrix == "diagonal" and 0 < position < last:
        return (tasks[position - 1],)
    if matrix == "sampled" and 0 < position < last:
        followed = sampled_place(len(tasks), run.seed)
        return tuple(tasks[place] for place in sorted({followed, position - 1}) if place < position)
    return tasks[:position]


def sampled_place(tasks: int, seed: int) -> int:
    """Return the index of the task that `matrix=sampled` scores after every stage.

    The last two tasks have no cells between their first and their last. The others take turns over
    consecutive seeds, in steps that spread a few seeds over the order.
    """
    count = max(tasks - 2, 1)
    step = next(n for n in range(count // 3 + 1, count + 1) if math.gcd(n, count) == 1)
    return seed * step % count


def scores_earlier_tasks(run: Run, position: int) -> bool:
    """Say whether the tasks of earlier runs are scored after `position`."""
    return run.settings.matrix != "diagonal" or position in (0, run.until or len(run.order))
