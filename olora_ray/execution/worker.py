"""What a group does with a job: fetch the history, train, score and store."""

import gc
import time
import traceback
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import safetensors.torch
from numpy.typing import NDArray

from olora_ray.backbone.loading import load
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Answers, Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.domain.ids import checksum_of
from olora_ray.domain.stage import Stage
from olora_ray.engine import drift
from olora_ray.engine.engine import Engine
from olora_ray.execution.hardware import trained_with
from olora_ray.execution.history import Link, LostWeightsError, States, path_of
from olora_ray.methods import METHODS, method_class
from olora_ray.methods.base import State
from olora_ray.plugins.loading import place_of
from olora_ray.settings.declarations import StatisticsSettings
from olora_ray.store.files import Files
from olora_ray.store.models import on_this_machine
from olora_ray.store.stages import Job, Record, StageResult, StageStore
from olora_ray.utils.errors import StudyError


class Worker:
    """One process of a group. All of them call `do` together, and only the first writes."""

    def __init__(self, team: Team, fetch: Callable[[str], Examples]) -> None:
        self._team, self._first = team, team.first
        self._examples = lru_cache(maxsize=256)(fetch)
        self._open = lru_cache(maxsize=1)(self._open_store)
        self._loaded: tuple[Any, Engine] | None = None
        self._statistics: dict[object, State] = {}

    def do(self, job: Job) -> StageResult:
        """Train and score whatever the store lacks of a job. Its plug-ins must be loaded."""
        self._store, self._states = self._open(job.results)
        try:
            record = self._stage(job) if job.stages else Record()
            if record.error:
                return StageResult(record)
            path = path_of(job, (*job.lineage, record.checksum))
            found = {
                evaluation: self._answers(job, record, path, evaluation)
                for evaluation in job.evaluations
            }
            for evaluation in job.drift:
                self._drift(job, record, path, evaluation)
            forecast = self._forecast(job, path, job.forecast) if job.forecast else None
        except LostWeightsError:
            return StageResult(Record(), lost_weights=True)
        answers = {evaluation: answers for evaluation, (answers, _) in found.items()}
        seconds = sum(seconds for _, seconds in found.values())
        return StageResult(record, answers, seconds, forecast=forecast)

    def _stage(self, job: Job) -> Record:
        """Return the record of the job's stage, and train it first if it is not stored."""
        if stored := self._first(self._store.record, job.stage_id, job.parent_checksum):
            return stored
        stage = job.stages[-1]
        path = path_of(job, job.lineage)
        engine = self._engine(job)
        history = self._states.of(_needed(job, path), path)
        examples = self._examples(stage.rows)
        engine.after(history)  # Loading the model is no part of the stage's time.
        start = time.perf_counter()
        old_tasks = []
        if method_class(job.base.method).needs_statistics(stage.settings):
            old_tasks = self._old_tasks(job, path, stage.settings.statistics)
            history = self._states.of(_needed(job, path), path)
        trained = engine.train(history, stage, examples, old_tasks)
        seconds = time.perf_counter() - start
        learned = trained.learned
        weights = safetensors.torch.save(learned.state) if learned else b""
        record = Record(
            checksum=checksum_of(weights),
            parent_checksum=job.parent_checksum,
            trained_for=job.run_id,
            train_seconds=seconds,
            overlap=learned.overlap if learned else None,
            update_norm=learned.update_norm if learned else None,
            error=None if learned else _divergence(stage, trained.steps),
            recipe={"base": asdict(job.base), **asdict(stage), "bytes": len(weights)},
            facts=learned.facts if learned else {},
            trained_with=trained_with(self._team, trained.execution),
        )
        if learned:
            self._states.add(record.checksum, learned.state)
        logs = trained.steps, trained.scalars
        return self._first(self._store.save, stage.id, record, weights, *logs)

    def _answers(
        self, job: Job, record: Record, path: list[Link], evaluation: Evaluation
    ) -> tuple[Answers, float]:
        """Return an evaluation's answers and their seconds, and score it if it is not stored."""
        if stored := self._first(self._store.answers, job.stage_id, record.checksum, evaluation):
            return stored
        needed = _needed(job, path, evaluation.task)
        # With the task id, an old task is answered by its own stage, which has done so before.
        is_earlier = bool(needed) and needed[-1] != path[-1]
        if is_earlier and (stored := self._first(self._store.answers, *needed[-1][:2], evaluation)):
            found = stored[0], 0.0
        else:
            history = self._states.of(needed, path)
            start = time.perf_counter()
            engine = self._engine(job)
            examples = self._examples(evaluation.rows)
            answers = engine.score(history, examples, evaluation)
            learned_at = _place(path, evaluation.task)
            if METHODS[job.base.method].inspects and learned_at is not None:
                diagnostics = engine.inspect(history, examples, evaluation, answers, learned_at)
                self._first(self._store.save_diagnostics, job.stage_id, evaluation, diagnostics)
            found = answers, time.perf_counter() - start
        self._first(self._store.save_answers, job.stage_id, record.checksum, evaluation, *found)
        return found

    def _drift(self, job: Job, record: Record, path: list[Link], evaluation: Evaluation) -> None:
        place = job.stage_id, record.checksum, evaluation
        if self._first(self._store.has_drift, *place):
            return
        histories = self._around(job, path, evaluation.task)
        layers = self._first(
            drift.measure, self._engine(job), *histories, self._examples(evaluation.rows)
        )
        self._first(self._store.save_drift, *place, layers)

    def _forecast(self, job: Job, path: list[Link], settings: StatisticsSettings) -> float:
        place = job.stage_id, path[-1].checksum, settings
        if (stored := self._first(self._store.forecast, *place)) is not None:
            return stored
        old_tasks = self._old_tasks(job, path[:-1], settings)
        value = self._first(self._engine(job).forecast, *self._around(job, path), old_tasks)
        self._first(self._store.save_forecast, *place, value)
        return value

    def _around(
        self, job: Job, path: list[Link], task: str | None = None
    ) -> tuple[list[State], list[State]]:
        """Return the histories before and after the last stage of `path`."""
        before, after = _needed(job, path[:-1], task), _needed(job, path, task)
        states = self._states.of([*before, *after], path)
        return states[: len(before)], states[len(before) :]

    def _old_tasks(self, job: Job, path: list[Link], settings: StatisticsSettings) -> list[State]:
        """Return the statistics of each stage of `path`. The user's adapter has none."""
        found: dict[object, State] = {}
        adapters = 1 if job.initial else 0
        for count, stage in enumerate(job.stages[: len(path) - adapters], start=1):
            so_far = path[: adapters + count]
            key = job.results, so_far[-1], settings
            found[key] = self._statistics.get(key) or self._measure(job, so_far, stage, settings)
        self._statistics = found
        return list(found.values())

    def _measure(
        self, job: Job, path: list[Link], stage: Stage, settings: StatisticsSettings
    ) -> State:
        """Return the statistics of the last stage of `path`, and measure them if not stored."""
        place = stage.id, path[-1].checksum, settings
        content = self._first(self._store.statistics, *place)
        if not content:
            history = self._states.of(_needed(job, path), path)
            rows = self._examples(stage.rows)
            state = self._engine(job).statistics(history, stage, rows, settings)
            content = self._first(
                self._store.save_statistics, *place, safetensors.torch.save(state)
            )
        return safetensors.torch.load(content)

    def _engine(self, job: Job) -> Engine:
        key = replace(job.base, method=""), job.execution, job.results
        if self._loaded is None or self._loaded[0] != key:
            if self._loaded is not None:  # Free one model before loading the next.
                self._loaded = None
                gc.collect()
            base = on_this_machine(self._store.files, job.base)
            execution = job.execution
            model = partial(load, base, self._team.device, execution.forward, tf32=execution.tf32)
            self._loaded = key, Engine(model, job.base.method, job.execution, self._team)
        self._loaded[1].use(job.base.method)
        return self._loaded[1]

    def _open_store(self, results: str) -> tuple[StageStore, States]:
        files = Files(results, known=True)
        if not all(self._team.gather(files.exists("store.json"))):
            raise StudyError(
                f"a worker cannot see the store {results}.\n"
                "On several nodes, --results must be a shared folder, or an s3:// or gs:// URI."
            )
        store = StageStore(files)
        return store, States(store, self._team)


def failure_of(job: Job, error: Exception) -> StageResult:
    """Turn the exception that is being handled into the result of the job that raised it."""
    cause = f"{place_of(error, job.plugins)}{type(error).__name__}: {error}"
    return StageResult(Record(error=cause), traceback=traceback.format_exc())


def _divergence(stage: Stage, steps: NDArray[np.float32]) -> str:
    """Say where training diverged. If every logged step is finite, the last update did it."""
    bad = np.flatnonzero(~np.isfinite(steps).all(axis=1))
    step = bad[0] + 1 if len(bad) else len(steps)
    return f"diverged on {stage.task} at step {step}: the loss is not finite"


def _needed(job: Job, path: list[Link], task: str | None = None) -> list[Link]:
    """Pick the links whose states make the model. `task` matters only with the task id."""
    return list(METHODS[job.base.method].needed(path, _place(path, task)))


def _place(path: list[Link], task: str | None) -> int | None:
    """Return the index of the stage that learned `task`, or None."""
    return next((n for n, link in enumerate(path) if task and link.task == task), None)
