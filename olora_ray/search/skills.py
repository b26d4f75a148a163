"""What a curriculum knows of its tasks before it trains any."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import torch

from olora_ray.backbone.loading import load_embedder
from olora_ray.data.metrics import most_common_score
from olora_ray.data.prompts import prompt
from olora_ray.runs.evaluations import metric_of
from olora_ray.runs.planner import Planner
from olora_ray.runs.settings import Settings


def needed_accuracy(planner: Planner, settings: Settings, task: str) -> float:
    """Return the accuracy that a task must beat to count as learned.

    It is the validation score of always giving the most frequent answer, plus one standard error.
    """
    rows = planner.datasets.rows(task, "validation", settings)
    metric = metric_of(planner.datasets.task(task), settings)
    share = most_common_score(metric, [(row.label, *row.others) for row in rows])
    return 100 * (share + math.sqrt(share * (1 - share) / len(rows)))


class Novelty:
    """Measures how unlike the learned tasks a task is, by the embeddings of their prompts."""

    def __init__(self, planner: Planner, settings: Settings) -> None:
        encoder = planner.helpers(settings)["encoder"]
        self._encoder = replace(encoder.base(), source=str(encoder.folder or encoder.name))
        self._planner, self._settings = planner, settings
        self._embedded = cache(self._embed)

    def __call__(self, task: str, learned: Sequence[str]) -> float:
        """Return 1 minus the cosine between the task and the nearest learned one."""
        cosines = [float(self._embedded(task) @ self._embedded(old)) for old in learned]
        return 1 - max(cosines, default=0.0)

    def _embed(self, task: str) -> torch.Tensor:
        text = prompt(self._planner.datasets.task(task), "", self._settings.name_dataset)
        return load_embedder(self._encoder, torch.device("cpu"))([text])[0]
