"""What a curriculum knows of its tasks before it trains any."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean

import torch

from olora_ray.backbone.loading import load_embedder
from olora_ray.data.prompts import prompt
from olora_ray.engine.scoring import score_of
from olora_ray.runs.planner import Planner, metric_of
from olora_ray.runs.settings import Settings


def needed_accuracy(planner: Planner, settings: Settings, task: str) -> float:
    """What the most frequent answer scores on validation, plus the standard error of that."""
    rows = planner.datasets.rows(task, "validation", settings)
    [(usual, _)] = Counter(row.label for row in rows).most_common(1)
    metric = metric_of(planner.datasets.task(task).metric, settings)
    share = fmean(score_of(metric, usual, (row.label, *row.others)) for row in rows)
    return 100 * (share + math.sqrt(share * (1 - share) / len(rows)))


def novelty(planner: Planner, settings: Settings) -> Callable[[str, Sequence[str]], float]:
    """1 minus the cosine between a task's description and the nearest learned one's."""
    encoder = planner.helpers(settings)["encoder"]
    base = replace(encoder.base(), source=str(encoder.folder or encoder.name))

    @cache
    def described(task: str) -> torch.Tensor:
        text = prompt(planner.datasets.task(task), "", settings.name_dataset)
        return load_embedder(base, torch.device("cpu"))([text])[0]

    def measure(task: str, learned: Sequence[str]) -> float:
        return 1 - max((float(described(task) @ described(old)) for old in learned), default=0.0)

    return measure
