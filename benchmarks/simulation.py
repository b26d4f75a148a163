"""Simulated tasks, whose accuracy is a formula, for the real strategies to search.

A schedule's true accuracy is a sum of one term for each task's settings, so the best is known.

    at once   λ1 and λ2 protect earlier tasks and cost the new one; rank helps the new one
    later     a task learned with a high λ2 fades from the third task after it, and every unit of
              rank takes room from all tasks that follow

A search sees it only through two kinds of noise: 100 validation rows a task, and the luck of
training, which is new for every seed and for every change to a stage or to any before it.
"""

from collections.abc import Collection, Sequence
from concurrent.futures import Future
from itertools import islice, product
from typing import Any

import numpy as np

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.domain.ids import digest, seed_of, stage_id
from olora_ray.methods.olora import OLoRA
from olora_ray.runs.evaluations import scored_tasks
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.search.contest import settle
from olora_ray.search.problem import Pending, Problem, Pruner, StoppedError, TrialResult
from olora_ray.search.space.reading import read_space
from olora_ray.search.space.space import Space
from olora_ray.search.strategies import stagewise
from olora_ray.settings.declarations import PER_TASK
from olora_ray.store.stages import Record, StageResult

ROWS = 100
LUCK = 3.3
"""The standard deviation, in points, by which a stage moves its own task by chance."""
LUCK_OF_OLD_TASKS = 0.6  # The same, for each earlier task.
_CHURN = 0.25  # How far a stage moves each row's logit by chance: about 5% of answers flip.
RECIPE_SPACE = {
    "lambda1": {"log": [0.005, 50], "zero": True},
    "lambda2": {"log": [0.005, 0.5], "zero": True},
    "rank": {"choice": [2, 4, 8, 16]},
    "learning_rate": {"log": [0.0001, 0.01]},
    "epochs": {"choice": [1, 2, 4]},
}


class Stream:
    """An order of simulated tasks, each with its own response to λ1, λ2 and the rank.

    Streams of one seed and length hold the same tasks, whichever of orders 4, 5 and 6 they follow.
    """

    def __init__(self, seed: int, length: int = 15, order: int = 5) -> None:
        draw, tasks = np.random.default_rng(seed), ORDERS[5][:length]
        self.seed, self.order = seed, Order.of([task for task in ORDERS[order] if task in tasks])
        picks = [tasks.index(task) for task in self.order.tasks]
        self.ceiling = draw.uniform(70, 92, length)[picks]
        self.stiff_at = 10 ** draw.normal(1.0, 0.6, length)[picks]  # the λ1 that halves the gain
        self.safe_at = 10 ** draw.normal(-0.4, 0.4, length)[picks]  # the λ1 that halves the harm
        self.harm = draw.exponential(4, length)[picks]  # to each earlier task, unconstrained
        self.needs_rank = draw.uniform(0, 12, length)[picks]
        self.difficulty = draw.logistic(size=(length, ROWS))[picks]

    def problem(self, streams: int, space: Any = "default", **options: Any) -> Problem:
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

    def stage_effect(self, task: int, settings: Settings) -> np.ndarray:
        """Return the `effect` of one task's values in a schedule."""
        own = settings.at(task + 1)
        return self.effect(task, own["lambda1"], own["lambda2"], own["rank"])

    def accuracy(self, settings: Settings) -> float:
        """Return the true average accuracy at the end, with no noise."""
        tasks = range(len(self.order))
        return float(sum(self.stage_effect(task, settings)[-1].mean() for task in tasks))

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


class AlikeStream(Stream):
    """Tasks that all have the same best values, so that no schedule beats the best constant."""

    def effect(self, task: int, lambda1: float, lambda2: float, rank: int) -> np.ndarray:
        length = len(self.order)
        effect = np.zeros((length, length))
        stiff_at, safe_at = self.stiff_at[0], self.safe_at[0]
        lambda1 = lambda1 if task else 0.0
        cost = 30 * lambda1 / (lambda1 + stiff_at) + 12 * lambda2 + 6 / rank
        effect[task:, task] = self.ceiling[task] - cost
        # The earlier tasks share one harm, which is as large as in the middle of a `Stream`.
        effect[task:, :task] = -28 * safe_at / (lambda1 + safe_at) / max(task, 1)
        return effect


class RecipeStream(AlikeStream):
    """Tasks that learn more with another recipe, of which one part is free and one costs tokens.

    A learning rate three times off the best costs 6 points, and each doubling of the epochs gains
    3. The best recipe adds nothing to `effect`, so `best` still holds.
    """

    best_rate = 0.003

    def stage_effect(self, task: int, settings: Settings) -> np.ndarray:
        effect, own = super().stage_effect(task, settings), settings.at(task + 1)
        miss = np.log(own["learning_rate"] / self.best_rate) / np.log(3)
        effect[task:, task] += 3 * np.log2(own["epochs"] / 4) - 6 * min(miss**2, 4)
        return effect


class AnyRateStream(RecipeStream):
    """The same, with a best rate between a third of the default and ten times it."""

    def __init__(self, seed: int, length: int = 15, order: int = 5) -> None:
        super().__init__(seed, length, order)
        self.best_rate = 0.001 * 10 ** np.random.default_rng([seed, 1]).uniform(-0.5, 1)


class FlatStream(Stream):
    """Tasks on which no setting has any effect."""

    def effect(self, task: int, lambda1: float, lambda2: float, rank: int) -> np.ndarray:
        effect = np.zeros((len(self.order), len(self.order)))
        effect[task:, task] = self.ceiling[task]
        return effect


class Simulation:
    """An `Executor` on simulated tasks. It stops the search once it has trained `limit` stages."""

    width = 1

    def __init__(self, *streams: Stream, limit: float = np.inf) -> None:
        self.streams, self.limit = {stream.order: stream for stream in streams}, limit
        self.stages: dict[str, tuple[np.ndarray, np.ndarray, StageResult]] = {}
        self.recorded: dict[str, RunResult] = {}
        self.notes: dict[str, dict[str, Any]] = {}
        self._ids: dict[Any, str] = {}

    def stage_tokens(self, run: Run) -> dict[str, int]:
        return dict(zip(self.stage_ids(run), run.settings.epochs, strict=False))

    def stage_ids(self, run: Run) -> list[str]:
        settings, stream = run.settings, self.streams[run.order]
        ids = [f"{stream.seed} {run.order.name} {run.seed}"]
        by_task = zip(*(getattr(settings, name) for name in PER_TASK), strict=True)
        for position, values in enumerate(islice(by_task, run.until), start=1):
            key = ids[-1], values, settings.target_modules
            if key not in self._ids:
                in_effect = OLoRA.in_effect(settings.stage(position), position)
                self._ids[key] = stage_id(
                    parent_id=ids[-1],
                    task="",
                    rows_id="",
                    seed=0,
                    settings=in_effect,
                    plugin_tag="",
                )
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

    def require_weights(self, runs: Sequence[Run]) -> bool:
        return False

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
        return RunResult(run, result.run_id, (*result.results, StageResult(Record(), answers)))

    def _train(
        self, run: Run, task: int, path: list[str]
    ) -> tuple[np.ndarray, np.ndarray, StageResult]:
        stream = self.streams[run.order]
        matrix, churn = self.stages[path[task - 1]][:2] if task else (0.0, 0.0)
        matrix = matrix + stream.stage_effect(task, run.settings)
        draw = np.random.default_rng(seed_of(path[task]))
        matrix[task:, task] += draw.normal(0, LUCK)
        matrix[task:, :task] += draw.normal(0, LUCK_OF_OLD_TASKS, task)
        churn = 0.7 * churn + draw.normal(0, _CHURN, stream.difficulty.shape)
        share = np.clip(matrix[task] / 100, 0.02, 0.98)[:, None]
        margin = np.log(share / (1 - share)) - stream.difficulty + churn
        loss = np.logaddexp(0, -margin).astype(np.float32)
        answers = {
            Evaluation(name, "validation", ""): Answers(np.arange(ROWS), margin[i] > 0, loss[i])
            for i, name in enumerate(run.order.tasks[: task + 1])
        }
        return matrix, churn, StageResult(Record(), answers)


def searched(
    streams: Sequence[Stream],
    trials: int,
    space: Any = "default",
    simulation: Simulation | None = None,
) -> tuple[list[Problem], Simulation]:
    """Run `stagewise` on orders of the same tasks together, as `tune --confirm 0` does."""
    first, *others = (stream.problem(trials, space) for stream in streams)
    first.others, simulation = others, simulation or Simulation(*streams)
    stagewise.search(first, simulation)
    settle(first, simulation, may_train=False)
    return first.pool, simulation
