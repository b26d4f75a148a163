"""A run as it is asked for, and as it turned out."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Self

import numpy as np

from olora_ray.data.orders import Order
from olora_ray.domain.accuracy_matrix import RunMatrix
from olora_ray.domain.evaluation import Answers
from olora_ray.domain.examples import Split
from olora_ray.domain.forecast import points_lost
from olora_ray.runs.settings import Settings
from olora_ray.store.stages import StageResult

Role = Literal["trial", "baseline", "confirmation", "ablation", "train"]
Status = Literal["complete", "pruned", "failed"]


@dataclass(frozen=True)
class Run:
    """One schedule, to be trained through one order with one seed."""

    order: Order
    seed: int
    settings: Settings
    """The settings, with one value of each per-task setting for each task of the order."""
    role: Role
    label: str
    splits: tuple[Split, ...] = ("validation",)
    until: int | None = None
    """The position at which the run stops. None goes to the end of the order."""
    trial: int | None = None
    """The number of the search's trial that the run belongs to."""
    twin_id: str | None = None
    """For a variant of an ablation, the id of its base run."""
    label_in_id: str | None = None
    """What the run's id hashes in place of `label`, so that a fuller label renames no run."""


@dataclass(frozen=True)
class RunResult:
    """A run's stages and answers, as far as it got."""

    run: Run
    run_id: str
    results: tuple[StageResult, ...]
    """The result at each position, from 0."""
    error: str | None = None
    earlier: tuple[str, ...] = ()
    """The tasks of the runs that it goes on from."""

    @property
    def position(self) -> int:
        """The last position that the run reached."""
        return max(len(self.results) - 1, 0)

    @property
    def status(self) -> Status:
        if self.error:
            return "failed"
        is_whole = self.run.until is None and self.position == len(self.run.order)
        return "complete" if is_whole else "pruned"

    def answers(self, split: Split, position: int | None = None) -> dict[str, Answers]:
        """Return the answers on each task learned by `position`, which is the last by default.

        The tasks of earlier runs are among them, as far as their rows are at hand.
        """
        position = self.position if position is None else position
        seen = *self.earlier, *self.run.order.tasks[:position]
        scored = self.results[position].answers.items()
        return {e.task: answers for e, answers in scored if e.split == split and e.task in seen}

    def forecast_losses(self, position: int | None = None) -> dict[str, float]:
        """Return the points that each earlier task with no validation rows is forecast to lose."""
        foreseen = self.results[self.position if position is None else position].foreseen
        scored = self.answers("validation", 0)
        return {task: points_lost(nats) for task, nats in foreseen.items() if task not in scored}

    def accuracy(self, split: Split) -> float:
        """Return the mean accuracy over the tasks that were scored at the last position."""
        return fmean(answers.accuracy for answers in self.answers(split).values())

    def metrics(self, split: Split) -> dict[str, float]:
        """Return the run metrics, such as forgetting, from the accuracy matrix of a split."""
        own, tasks = len(self.run.order), (*self.run.order.tasks, *self.earlier)
        matrix = np.full((own + 1, len(tasks)), np.nan)
        for position, result in enumerate(self.results):
            for evaluation, answers in result.answers.items():
                if evaluation.split == split:
                    matrix[position, tasks.index(evaluation.task)] = answers.accuracy
        return RunMatrix(
            matrix[:, :own], matrix[:, own:], self.run.settings.matrix == "sampled"
        ).metrics()

    def watched(self) -> dict[str, tuple[float, float]]:
        """Return each watched task's accuracy before the first task and after the last."""
        if self.status != "complete":
            return {}
        first, last = self.results[0].answers, self.results[-1].answers
        return {e.task: (first[e].accuracy, last[e].accuracy) for e in last if e.split == "watched"}


@dataclass(frozen=True)
class RunSummary:
    """A run's metrics without its answers, which are too many to hold for a whole study."""

    run: Run
    run_id: str
    error: str | None
    metrics: dict[Split, dict[str, float]]
    watched: dict[str, tuple[float, float]]
    update_norms: tuple[float | None, ...]
    """The norm of the update that each position made."""

    @classmethod
    def of(cls, result: RunResult) -> Self:
        metrics = {split: result.metrics(split) for split in result.run.splits}
        norms = tuple(stage.record.update_norm for stage in result.results[1:])
        return cls(result.run, result.run_id, result.error, metrics, result.watched(), norms)
