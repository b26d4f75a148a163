"""Simulated tasks, whose accuracy is a formula, for the real strategies to search.

A schedule's true accuracy is a sum of one term for each task's settings, so the best is known.
A search sees it only through noise: 100 validation rows a task, and luck that belongs to the seed.

    at once   λ1 and λ2 protect earlier tasks and cost the new one; rank helps the new one
    later     a task learned with a high λ2 fades from the third task after it, and every unit of
              rank takes room from all tasks that follow
"""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from itertools import product
from typing import Any

import numpy as np

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.domain.ids import digest, seed_of
from olora_ray.methods.olora import OLoRA
from olora_ray.runs.planner import scored_tasks
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.search.problem import Pending, Problem, Pruner, StoppedError, TrialResult
from olora_ray.search.space.reading import read_space
from olora_ray.search.space.space import Space
from olora_ray.store.stages import Record, StageResult

ROWS = 100
LUCK = 1.5
"""The standard deviation, in points, by which a stage moves its own task by chance."""
_CHURN = 0.25  # How far a stage moves each row's logit by chance: about 5% of answers flip.


class Stream:
    """An order of simulated tasks, each with its own response to λ1, λ2 and the rank."""

    def __init__(self, seed: int, length: int = 15) -> None:
        draw = np.random.default_rng(seed)
        self.seed, self.order = seed, Order.of(ORDERS[5][:length])
        self.ceiling = draw.uniform(70, 92, length)
        self.stiff_at = 10 ** draw.normal(1.0, 0.6, length)  # the λ1 that costs half the gain
        self.safe_at = 10 ** draw.normal(-0.4, 0.4, length)  # the λ1 that halves the harm
        self.harm = draw.exponential(4, length)  # to each earlier task, unconstrained
        self.needs_rank = draw.uniform(0, 12, length)
        self.difficulty = draw.logistic(size=(length, ROWS))

    def problem(self, streams: int, space: str = "default", **options: Any) -> Problem:
        """Make a search on these tasks, with a budget of `streams`."""
        base = Settings().updated(published(self.order), "").fitted(self.order, "")
        laid = read_space(space, self.order, base)
        return Problem(laid, {self.order: base}, [self.seed], streams, **options)

    def effect(self, task: int, lambda1: float, lambda2: float, rank: int) -> np.ndarray:
        """Return what one task's settings add to each accuracy, by (position, task)."""
        length = len(self.order)
        lambda1 = lambda1 if task else 0.0
        effect = np.zeros((length, length))
        stiffness = lambda1 / (lambda1 + self.stiff_at[task])
        cost = 30 * stiffness + 12 * lambda2 + self.needs_rank[task] / rank
        effect[task:, task] = self.ceiling[task] - cost
        exposure = self.safe_at[task] / (lambda1 + self.safe_at[task]) / (1 + 4 * lambda2)
        effect[task:, :task] = -self.harm[task] * exposure
        later = np.arange(length - task)
        effect[task:, task] -= 1.5 * lambda2 * np.maximum(later - 2, 0)
        effect[:, task + 1 :] -= 0.01 * rank
        return effect

    def accuracy(self, settings: Settings) -> float:
        """Return the true average accuracy at the end, with no noise."""
        values = zip(settings.lambda1, settings.lambda2, settings.rank, strict=True)
        return float(sum(self.effect(task, *own)[-1].mean() for task, own in enumerate(values)))

    def best(self, space: Space) -> tuple[float, float]:
        """Return the true accuracy of the best schedule, and of the best constant one."""
        axes = [
            sorted({space.rules[name].range.value(unit) for unit in np.linspace(0, 1, count)})
            for name, count in (("lambda1", 60), ("lambda2", 12), ("rank", 12))
        ]
        tasks = range(len(self.order))
        terms = np.array(
            [[self.effect(t, *own)[-1].mean() for own in product(*axes)] for t in tasks]
        )
        return float(terms.max(axis=1).sum()), float(terms.sum(axis=0).max())


class Simulation:
    """An `Executor` on simulated tasks. It stops the search once it has trained `limit` stages."""

    width = 1

    def __init__(self, stream: Stream, limit: float = np.inf) -> None:
        self.stream, self.limit = stream, limit
        self.stages: dict[str, tuple[np.ndarray, np.ndarray, StageResult]] = {}
        self.recorded: dict[str, RunResult] = {}
        self.cells: set[tuple[str, str]] = set()
        """Each stage and task that was scored."""
        self.notes: dict[str, dict[str, Any]] = {}
        self._ids: dict[Any, str] = {}

    def stage_ids(self, run: Run) -> list[str]:
        ids, settings = [str(run.seed)], run.settings
        for position in range(1, (run.until or len(run.order)) + 1):
            key = ids[-1], *settings.at(position).values()
            if key not in self._ids:
                in_effect = OLoRA.in_effect(settings.stage(position), position)
                self._ids[key] = digest(ids[-1], repr(in_effect))
            ids.append(self._ids[key])
        return ids[1:]

    def submit(self, runs: Sequence[Run], pruner: Pruner | None = None) -> Pending:
        paths = [self.stage_ids(run) for run in runs]
        results = [
            RunResult(r, digest(r.label, p), (StageResult(Record()),))
            for r, p in zip(runs, paths, strict=True)
        ]
        for position in range(1, len(paths[0]) + 1):
            results = [
                self._step(result, path) for result, path in zip(results, paths, strict=True)
            ]
            if any(result.error for result in results) or (
                position < len(paths[0]) and pruner and pruner.prunes(results)
            ):
                break
        future: Pending = Future()
        future.set_result(results)
        return future

    def finished(self, pending: Collection[Pending]) -> list[Pending]:
        return list(pending)

    def record(self, trial: TrialResult, absorbed_runs: Collection[str] = ()) -> None:
        self.recorded |= {result.run_id: result for result in trial}

    def release(self, results: Sequence[RunResult], keep: Sequence[RunResult] = ()) -> None:
        """Do nothing: there are no weights to delete."""

    def say(self, line: str) -> None:
        """Print nothing."""

    def read_state(self, name: str) -> dict[str, Any] | None:
        return self.notes.get(name)

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        self.notes[name] = state

    def failure(self, run: Run, position: int) -> str | None:
        """Return why a stage diverges. None does, unless a subclass says so."""
        return None

    def _step(self, result: RunResult, path: list[str]) -> RunResult:
        run, task = result.run, result.position
        if error := self.failure(run, task + 1):
            return RunResult(run, result.run_id, result.results, error)
        if path[task] not in self.stages:
            if len(self.stages) >= self.limit:
                raise StoppedError
            self.stages[path[task]] = self._train(run, task, path)
        tasks = scored_tasks(run, task + 1)
        answers = {e: a for e, a in self.stages[path[task]][2].answers.items() if e.task in tasks}
        self.cells |= {(path[task], name) for name in tasks}
        return RunResult(run, result.run_id, (*result.results, StageResult(Record(), answers)))

    def _train(
        self, run: Run, task: int, path: list[str]
    ) -> tuple[np.ndarray, np.ndarray, StageResult]:
        stream, own = self.stream, run.settings.at(task + 1)
        matrix, churn = self.stages[path[task - 1]][:2] if task else (0.0, 0.0)
        matrix = matrix + stream.effect(task, own["lambda1"], own["lambda2"], own["rank"])
        draw = np.random.default_rng(seed_of(path[task]))
        matrix[task:, task] += draw.normal(0, LUCK)
        churn = 0.7 * churn + draw.normal(0, _CHURN, stream.difficulty.shape)
        share = np.clip(matrix[task] / 100, 0.02, 0.98)[:, None]
        margin = np.log(share / (1 - share)) - stream.difficulty + churn
        loss = np.logaddexp(0, -margin).astype(np.float32)
        answers = {
            Evaluation(name, "validation", ""): Answers(np.arange(ROWS), margin[i] > 0, loss[i])
            for name in run.order.tasks[: task + 1]
            for i in [stream.order.tasks.index(name)]
        }
        return matrix, churn, StageResult(Record(), answers)
