"""What a group does with a job: fetch the history, train, score and store."""

import gc
import time
import traceback
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from olora_ray.domain.past import Foresight, Link, Protected
from olora_ray.domain.stage import Stage
from olora_ray.engine import drift
from olora_ray.engine.engine import Engine
from olora_ray.execution.hardware import trained_with
from olora_ray.execution.held import Held
from olora_ray.execution.history import LostWeightsError, States, path_of
from olora_ray.methods import METHODS, method_class
from olora_ray.methods.base import State
from olora_ray.plugins.loading import place_of
from olora_ray.settings.declarations import StageSettings, StatisticsSettings
from olora_ray.store.files import Files
from olora_ray.store.models import on_this_machine
from olora_ray.store.stages import Job, Record, StageResult, StageStore
from olora_ray.utils.errors import StudyError

_REQUESTS_AT_ONCE = 8


class Worker:
    """One process of a group. All of them call `do` together, and only the first writes."""

    def __init__(self, team: Team, fetch: Callable[[str], Examples]) -> None:
        self._team, self._first = team, team.first
        self._examples = lru_cache(maxsize=256)(fetch)
        self._open = lru_cache(maxsize=1)(self._open_store)
        self._loaded: tuple[Any, Engine] | None = None
        self._statistics = Held[State]()

    def do(self, job: Job) -> StageResult:
        """Train and score whatever the store lacks of a job. Its plug-ins must be loaded."""
        self._store, self._states = self._open(job.results)
        for held in (self._states.held, self._statistics):
            held.turn_to(job.run_id, job.runs_in_turn)
        try:
            record = self._stage(job) if job.stages else job.root_record
            if record.error:
                return StageResult(record)
            path = path_of(job, (*job.lineage, record.checksum))
            found = self._all_answers(job, record, path)
            for evaluation in job.drift:
                self._drift(job, record, path, evaluation)
            forecast = self._forecast(job, path, job.forecast) if job.forecast else None
            foreseen = self._foresee(job, path, job.foresight) if job.foresight else {}
            if job.keeps:
                self._statistics_of(job, path, _protected(job, path), job.keeps)
        except LostWeightsError:
            return StageResult(Record(), lost_weights=True)
        answers = {evaluation: answers for evaluation, (answers, _) in found.items()}
        seconds = sum(seconds for _, seconds in found.values())
        return StageResult(record, answers, seconds, forecast=forecast, foreseen=foreseen)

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
            old_tasks = self._statistics_of(
                job, path, _protected(job, path), stage.settings.statistics
            )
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

    def _all_answers(
        self, job: Job, record: Record, path: list[Link]
    ) -> dict[Evaluation, tuple[Answers, float]]:
        """Return each evaluation's answers and their seconds, and score those that are not stored.

        The store is asked for all at once, and written to while the next is scored.
        """
        place, found, writes = (job.stage_id, record.checksum), {}, []
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            look_up = partial(self._store.answers, *place)
            stored = self._first(lambda: list(threads.map(look_up, job.evaluations)))
            for evaluation, known in zip(job.evaluations, stored, strict=True):
                found[evaluation] = own = known or self._answers(job, path, evaluation)
                if not known and self._team.rank == 0:
                    writes.append(
                        threads.submit(self._store.save_answers, *place, evaluation, *own)
                    )
        self._first(lambda: [write.result() for write in writes])
        return found

    def _answers(self, job: Job, path: list[Link], evaluation: Evaluation) -> tuple[Answers, float]:
        """Score an evaluation. Return its answers and their seconds."""
        needed = _needed(job, path, evaluation.task)
        # With the task id, an old task is answered by its own stage, which has done so before.
        is_earlier = bool(needed) and needed[-1] != path[-1]
        if is_earlier and (stored := self._first(self._store.answers, *needed[-1][:2], evaluation)):
            return stored[0], 0.0
        history = self._states.of(needed, path)
        start = time.perf_counter()
        engine = self._engine(job)
        examples = self._examples(evaluation.rows)
        answers = engine.score(history, examples, evaluation)
        learned_at = _place(path, evaluation.task)
        if METHODS[job.base.method].inspects and learned_at is not None:
            diagnostics = engine.inspect(history, examples, evaluation, answers, learned_at)
            self._first(self._store.save_diagnostics, job.stage_id, evaluation, diagnostics)
        return answers, time.perf_counter() - start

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
        learned = [one for one in _protected(job, path[:-1]) if one.was_learned]
        old_tasks = self._statistics_of(job, path, learned, settings)
        value = self._first(self._engine(job).forecast, *self._around(job, path), old_tasks)
        self._first(self._store.save_forecast, *place, value)
        return value

    def _foresee(self, job: Job, path: list[Link], foresight: Foresight) -> dict[str, float]:
        """Forecast for each earlier task how far all stages of this run have moved it."""
        place = job.stage_id, path[-1].checksum, foresight
        if stored := self._first(self._store.foreseen, *place):
            return stored
        statistics = self._statistics_of(job, path, foresight.protected, foresight.settings)
        histories = self._around(job, path, back=len(job.stages))
        values: dict[str, float] = {}
        for one, own in zip(foresight.protected, statistics, strict=True):
            total = self._first(self._engine(job).forecast, *histories, [own])
            values |= dict.fromkeys(one.tasks, total / len(one.tasks))
        self._first(self._store.save_foreseen, *place, values)
        return values

    def _around(
        self, job: Job, path: list[Link], task: str | None = None, back: int = 1
    ) -> tuple[list[State], list[State]]:
        """Return the histories before and after the last `back` stages of `path`."""
        before, after = _needed(job, path[:-back], task), _needed(job, path, task)
        states = self._states.of([*before, *after], path)
        return states[: len(before)], states[len(before) :]

    def _statistics_of(
        self,
        job: Job,
        path: list[Link],
        protected: Sequence[Protected],
        settings: StatisticsSettings,
    ) -> list[State]:
        """Return the statistics of some tasks, and let go of any that other jobs had needed."""

        def key_of(one: Protected) -> Hashable:
            return job.results, one.holder, _checksum(path[: one.links]), settings

        held = self._statistics
        known = {key: held.get(key) for key in map(key_of, _protected(job, path))}
        held.keep_only({key: own for key, own in known.items() if own is not None})
        for one in protected:
            if key_of(one) not in held.own:
                held.own[key_of(one)] = self._measure(job, path[: one.links], one, settings)
        return [held.own[key_of(one)] for one in protected]

    def _measure(
        self, job: Job, path: list[Link], task: Protected, settings: StatisticsSettings
    ) -> State:
        """Return a task's statistics on the model of `path`, and measure them if not stored."""
        place = task.holder, _checksum(path), settings
        content = self._first(self._store.statistics, *place)
        if not content:
            history = self._states.of(_needed(job, path), path)
            stage = Stage("", "", task.position, task.tasks[0], task.seed, "", StageSettings())
            # Counted by the row, the long answers of `protect` would outweigh any new task.
            state = self._engine(job).statistics(
                history, stage, self._examples(task.rows), settings, per_token=not task.was_learned
            )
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


def _protected(job: Job, path: list[Link]) -> list[Protected]:
    """List the tasks that a stage after `path` has to protect."""
    counts = range(len(job.before) + 1, len(path) + 1)
    return [
        *job.protected,
        *(
            Protected((stage.task,), stage.id, links, stage.rows, stage.seed, stage.position)
            for links, stage in zip(counts, job.stages, strict=False)
        ),
    ]


def _checksum(path: list[Link]) -> str:
    return path[-1].checksum if path else ""


def _needed(job: Job, path: list[Link], task: str | None = None) -> list[Link]:
    """Pick the links whose states make the model. `task` matters only with the task id."""
    return list(METHODS[job.base.method].needed(path, _place(path, task)))


def _place(path: list[Link], task: str | None) -> int | None:
    """Return the index of the stage that learned `task`, or None."""
    return next((n for n, link in enumerate(path) if task and link.task == task), None)
