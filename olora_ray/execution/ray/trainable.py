"""The Ray Tune trial. It holds no hardware: each step waits for one stage from the groups."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import ray
from ray import tune

from olora_ray.store.stages import StageResult


class StageTrainable(tune.Trainable):
    """Reports a trial's validation scores to Tune after each task."""

    dispatcher: str
    """The name of the dispatcher's actor."""

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        receive = ray.get_actor(self.dispatcher).receive
        position, in_flight = ray.get(receive.remote(self.trial_id))
        try:
            results = ray.get(in_flight)
        except ray.exceptions.RayError:  # The driver meets the same error, and ends the study.
            results = []
        return report(position, self.config["tasks"], results)


def report(position: int, tasks: Sequence[str], results: Sequence[StageResult]) -> dict[str, Any]:
    """Average a trial's scores over its runs. Every key is always there, for Tune's CSV logger."""
    scored = defaultdict(list)
    for result in results:
        for evaluation, answers in result.answers.items():
            scored[evaluation.task].append((answers.accuracy, float(answers.loss.mean())))
    accuracy = {task: fmean(value for value, _ in pairs) for task, pairs in scored.items()}
    loss = {task: fmean(value for _, value in pairs) for task, pairs in scored.items()}
    is_whole = len(scored) >= position > 0
    return {
        "position": position,
        "average_accuracy": fmean(accuracy.values()) if is_whole else math.nan,
        "average_loss": fmean(loss.values()) if is_whole else math.nan,
        "accuracy": {task: accuracy.get(task, math.nan) for task in tasks},
        "train_seconds": sum(result.record.train_seconds for result in results),
        "failure": next(filter(None, (result.record.error for result in results)), ""),
    }
