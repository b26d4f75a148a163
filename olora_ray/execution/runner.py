"""Gets runs done: from the store where it can, and else on the groups, which start only then."""

import math
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import ray

from olora_ray.execution.batch import RunBatch
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Layout
from olora_ray.execution.progress import Progress
from olora_ray.execution.ray.cluster import Cluster
from olora_ray.runs import estimates as estimate
from olora_ray.runs import recording
from olora_ray.runs.cursor import RunCursor
from olora_ray.runs.planner import Planner
from olora_ray.runs.retention import drop_intermediate_weights, stages_to_restore
from olora_ray.runs.run import Run, RunResult
from olora_ray.search.problem import Keep, Pending, StoppedError, TrialResult
from olora_ray.store.stages import Job, StageResult, StageStore, files_of
from olora_ray.store.studies import run_log
from olora_ray.store.tables import name_of
from olora_ray.utils.errors import StudyError

if TYPE_CHECKING:
    from olora_ray.execution.ray.pool import Pool
    from olora_ray.execution.ray.tune_bridge import TuneBridge

_STALL_SECONDS = 600
_RUNS_AHEAD = 256
"""Runs that wait at the dispatcher. Many may wait for one stage, so it takes more than a few."""


class Runner:
    """The `Executor` of a study on a cluster.

    With `dry`, it writes nothing, and raises `StoppedError` where it would have to train.
    """

    def __init__(
        self,
        planner: Planner,
        folder: StudyFolder,
        cluster: Cluster,
        layout: Layout,
        *,
        max_hours: float | None = None,
        dry: bool = False,
    ) -> None:
        self.planner, self.folder, self.layout, self.dry = planner, folder, layout, dry
        self.width = layout.groups
        self.progress = Progress()
        self.recorded: dict[str, None] = {}
        """The ids of the runs that are in the tables, in the order of their ending."""
        self.on_stage: list[Callable[[RunResult, bool], None]] = []
        """Called after each stage with the run as it stands, and whether it has ended."""
        self.on_record: list[Callable[[TrialResult], None]] = []
        self._cluster, self._store = cluster, StageStore(planner.files)
        self._deadline = time.monotonic() + 3600 * (max_hours or math.inf)
        self._active_at, self._stalled_at = time.monotonic(), 0.0
        self._priorities = count()
        self._callbacks = ThreadPoolExecutor(1)
        self._pool: Pool | None = None
        self._tune: TuneBridge | None = None
        self._unfinished: set[RunBatch] = set()
        self._run_ids: set[str] = set()
        self._cache: dict[object, StageResult] = {}
        self.lost: set[str] = set()
        """In a dry run: stored stages that would be trained again for their weights."""
        self._prefetched: set[object] = set()
        self._closed = False
        self._lock = threading.RLock()

    @property
    def has_started(self) -> bool:
        """Whether anything had to be trained or scored."""
        return bool(self._pool or self.progress.worked)

    def stage_ids(self, run: Run) -> list[str]:
        return [stage.id for stage in self.planner.plan(run).stages]

    def has(self, stage_id: str) -> bool:
        return stage_id not in self.lost and self._store.has(stage_id)

    def require_weights(self, runs: Sequence[Run]) -> bool:
        """Have stages trained again whose weights these runs need and lack. Returns if any are."""
        self._prefetch(runs)
        checked: dict[str, bool] = {}
        lost = {
            stage
            for run in runs
            for stage in stages_to_restore(self._store, self.planner.plan(run), checked)
        }
        if self.dry:
            self.lost |= lost
        elif lost:
            self.say(f"The weights of {len(lost)} stage(s) are gone, and will be trained again.")
            self._cache.clear()
            for stage in lost:
                self._store.forget(stage)
        return bool(lost)

    def expect(self, runs: Sequence[Run], more: int = 0, like: Sequence[Run] = ()) -> None:
        """Say that these runs are all that is left, and `more` stages like theirs or `like`'s."""
        coming, others = (estimate.tokens_by_stage(self.planner, own) for own in (runs, like))
        trained, scored = np.mean(list((others or coming).values()) or [(0, 0)], axis=0)
        self.progress.expect(coming, more, (trained, scored))

    def under_way(self) -> list[dict[str, Any]]:
        """The runs that have been asked for and have not ended."""
        return [
            {"run_id": outcome.run_id, "role": run.role, "label": str(run.label), "seed": run.seed}
            | {"task_order": run.order.name, "positions": outcome.position, "tasks": len(run.order)}
            for batch in list(self._unfinished)
            for outcome in batch.results()
            for run in [outcome.run]
        ]

    def submit(self, runs: Sequence[Run], keep: Keep | None = None) -> Pending:
        """Start runs that keep in step. Those of a search become one Tune trial."""
        self._prefetch(runs)
        cursors = [RunCursor(self.planner.plan(run)) for run in runs]
        with self._lock:
            if self._closed:
                raise StoppedError
            self._unfinished.add(batch := RunBatch(runs, cursors, keep, next(self._priorities)))
            self._run_ids.update(cursor.plan.run_id for cursor in cursors)
        batch.future.add_done_callback(lambda _: self._unfinished.discard(batch))
        if self._advance_through_store(batch):
            self._start(batch)
        return batch.future

    def finished(self, pending: Collection[Pending]) -> list[Pending]:
        """Wait for at least one."""
        while True:
            left = self._deadline - time.monotonic()
            done = wait(pending, min(max(left, 0), 60), FIRST_COMPLETED).done
            # Those that went well come first, so that they are recorded before an error is raised.
            if good := [future for future in pending if future in done and not future.exception()]:
                return good
            if done:
                done.pop().result()
            if left <= 0:
                raise StoppedError
            self._check_for_a_stall()

    def _check_for_a_stall(self) -> None:
        """Give up if runs are waited for while nothing has happened or been asked for in long."""
        if self._pool is None or time.monotonic() < self._active_at + _STALL_SECONDS:
            return
        try:
            status = ray.get(self._pool.dispatcher.status.remote(), timeout=_STALL_SECONDS)
        except ray.exceptions.RayError as error:
            raise StudyError(f"the cluster's head does not answer: {error}") from None
        if status.queued or status.working or status.looking_up:
            self._active_at = time.monotonic()
        elif self._stalled_at == self._active_at:
            raise StudyError(
                "no stage is queued or training, but Ray Tune has not gone on with its trials for "
                f"{_STALL_SECONDS // 60} minutes.\n"
                "The head may be out of memory. Run the same command."
            )
        else:  # The last job may only just have ended.
            self._stalled_at = self._active_at

    def complete(self, runs: Sequence[Run]) -> Iterator[RunResult]:
        """Do and record independent runs, and yield each as it ends."""
        self._prefetch(runs)
        later, pending = iter(runs), list[Pending]()
        while True:
            room = _RUNS_AHEAD + 2 * self.width - len(pending)
            pending += [self.submit([run]) for run in islice(later, room)]
            if not pending:
                return
            for future in self.finished(pending):
                pending.remove(future)
                self.record(future.result())
                self.release(future.result())
                yield from future.result()

    def record(self, trial: TrialResult, absorbed_runs: Collection[str] = ()) -> None:
        """Write runs into the tables."""
        if self.dry:
            return
        for outcome in trial:
            recording.record(self.planner, outcome, self.layout, absorbed_runs)
            self.recorded[outcome.run_id] = None
            if outcome.status == "complete" and self._pool:
                estimate.note_timing(self.planner, outcome)
            if outcome.error:
                self.say(f"{outcome.run.order}, {outcome.run.label}: failed: {outcome.error}")
        for listener in self.on_record:
            listener(trial)

    def release(self, outcomes: Sequence[RunResult], keep: Sequence[RunResult] = ()) -> None:
        """Nothing more will be built on these runs, except where they overlap with `keep`."""
        if self.dry or not any(outcome.run.settings.trains_all for outcome in outcomes):
            return
        going = [run for b in list(self._unfinished) if not b.future.done() for run in b.runs]
        wanted = {
            stage for run in (*going, *(o.run for o in keep)) for stage in self.stage_ids(run)
        }
        for outcome in outcomes:
            plan = self.planner.plan(outcome.run)
            drop_intermediate_weights(self._store, plan, outcome, wanted, self._run_ids)

    def say(self, line: str) -> None:
        if not self.dry:
            self.progress.say(line)

    def read_state(self, name: str) -> dict[str, Any] | None:
        return self.folder.read(name)

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        if not self.dry:
            self.folder.write(name, state)

    def close(self) -> None:
        """Whatever has not ended is given up."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        unfinished = list(self._unfinished)
        for batch in unfinished:
            batch.fail(StoppedError())
        if unfinished and self._pool:
            self._cluster.release()
        if self._tune:
            self._tune.close()
        self._callbacks.shutdown()
        self.progress.close()

    def _prefetch(self, runs: Sequence[Run]) -> None:
        names: list[str] = []
        for plan in () if self.folder.files.is_local else map(self.planner.plan, runs):
            if (key := (plan.run_id, plan.evaluations[-1])) not in self._prefetched:
                self._prefetched.add(key)
                names += [name_of(table, plan.run_id) for table in ("runs", "stages", "scores")]
                for position, evaluations in enumerate(plan.evaluations):
                    names += files_of(plan.id_at(position), evaluations)
        self.folder.files.prefetch(dict.fromkeys(names))

    def _advance_through_store(self, batch: RunBatch) -> bool:
        """Advance through the stored stages. Returns True if any still need training."""
        while not batch.future.done():
            found = [self._cache.get(_key(job)) or self._store.result(job) for job in batch.jobs()]
            if all(found) and not any(job.stage_id in self.lost for job in batch.jobs()):
                self._advance(batch, [result for result in found if result], stored=True)
            elif self.dry or time.monotonic() > self._deadline:
                batch.fail(StoppedError())
            else:
                return True
        return False

    def _start(self, batch: RunBatch) -> None:
        """Start the groups if they are not up, give them the batch's input, and queue its jobs."""
        with self._lock:
            if self._closed:
                raise StoppedError
            try:
                for run in batch.runs:
                    self.planner.supply(run)
            except OSError as error:
                raise StudyError(f"the model cannot be copied to the results: {error}") from None
            if not self._pool:
                self.say(f"Training on {self.layout}.")
                self._pool = self._cluster.pool(self.layout)
            self._pool.provide(dict(self.planner.datasets.by_id))
            self._enqueue(batch)
            if batch.is_tuned:
                from olora_ray.execution.ray.tune_bridge import TuneBridge

                self._tune = self._tune or TuneBridge(self._pool, self.folder, self._resume)
                seeds = {"seeds": sorted({run.seed for run in batch.runs})}
                self._tune.add(batch, recording.config_of(self.planner, batch.runs[0]) | seeds)

    def _enqueue(self, batch: RunBatch) -> None:
        """Queue its next jobs. Tune resumes a trial when they are done; a callback any other."""

        def resume_later(_: object) -> None:
            with suppress(RuntimeError):  # The runner has been closed.
                self._callbacks.submit(self._resume, batch)

        assert self._pool is not None
        batch.in_flight = self._pool.dispatcher.run.remote(batch.jobs(), batch.priority)
        if not batch.is_tuned:
            batch.in_flight.future().add_done_callback(resume_later)

    def _resume(self, batch: RunBatch) -> None:
        """Take the results of the jobs that were in flight, and queue the next."""
        try:
            if not batch.future.done():
                self._advance(batch, ray.get(batch.in_flight), stored=False)
            if not batch.future.done():
                self._enqueue(batch)
        except ray.exceptions.RayTaskError as error:
            batch.fail(StudyError(str(error.cause)))
        except ray.exceptions.RayError as error:
            batch.fail(StudyError(f"the cluster's head was lost: {error}"))
        except BaseException as error:  # Or its future would be waited for forever.
            batch.fail(error)

    def _advance(self, batch: RunBatch, results: Sequence[StageResult], *, stored: bool) -> None:
        for job, result in zip(batch.jobs(), results, strict=True):
            if result.lost_weights:
                self.folder.files.distrust()
            elif job.stages:
                tokens = estimate.tokens_of(self.planner, job.stages[-1], job.evaluations)
                seconds = result.record.train_seconds, result.eval_seconds
                self.progress.saw(job.stage_id, None if stored else (tokens, seconds))
            if result.record.error and not self.dry:
                report = recording.failure_report(self.folder.files, job, result)
                self.folder.save(run_log(job.run_id), report)
            # Candidates share their earlier stages, and need not read them each time.
            if batch.is_trial and not (result.lost_weights or result.record.error):
                self._cache[_key(job)] = result
        goes_on, self._active_at = batch.advance(results), time.monotonic()
        for listener in self.on_stage:
            for outcome in batch.results():
                listener(outcome, not goes_on)
        if not goes_on:
            batch.finish()


def _key(job: Job) -> object:
    return job.stage_id, job.parent_checksum, job.evaluations, job.drift, job.forecast
