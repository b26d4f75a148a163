"""Gets runs done: from the store where it can, and otherwise on a back end."""

import math
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from olora_ray.execution.backend import Backend, BatchQueue
from olora_ray.execution.batch import RunBatch
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Layout
from olora_ray.execution.recorder import Recorder
from olora_ray.execution.stored import StoredStages
from olora_ray.runs import estimates
from olora_ray.runs.planner import Planner
from olora_ray.runs.retention import drop_intermediate_weights
from olora_ray.runs.run import Run, RunResult, RunSummary
from olora_ray.search.problem import Pending, Pruner, StoppedError, TrialResult
from olora_ray.store import tables
from olora_ray.utils.errors import StudyError

_RUNS_AHEAD = 256
"""How many runs are queued at once. Many may wait for one stage, so it takes more than a few."""


class Runner:
    """The `Executor` of one session. That protocol explains the methods that strategies call.

    The back end's workers start only when a stage is missing from the store. In a dry run the
    runner writes nothing, and raises `StoppedError` where it would have to train.
    """

    def __init__(
        self,
        planner: Planner,
        folder: StudyFolder,
        backend: Backend,
        layout: Layout,
        *,
        max_hours: float | None = None,
        dry: bool = False,
    ) -> None:
        self.planner, self.folder, self.layout, self.dry = planner, folder, layout, dry
        self.stored = StoredStages(planner, folder.files)
        self.recorder = Recorder(planner, folder, self.stored, dry)
        self.completed: list[RunSummary] = []
        """The runs that `complete` has recorded. After a stop, they are all that it leaves."""
        self.asked_for: set[str] = set()
        """The ids of the stages of all runs that were submitted."""
        self._backend = backend
        self._deadline = time.monotonic() + 3600 * (max_hours or math.inf)
        self._queue: BatchQueue | None = None
        self._unfinished: set[RunBatch] = set()
        self._submitted_ids: set[str] = set()
        self._is_closed = False
        self._lock = threading.RLock()

    @property
    def width(self) -> int:
        return self.layout.groups

    @property
    def has_started(self) -> bool:
        """Whether anything had to be trained or scored."""
        return self._queue is not None

    def stage_ids(self, run: Run) -> list[str]:
        return [stage.id for stage in self.planner.plan(run).stages]

    def stage_tokens(self, run: Run) -> dict[str, int]:
        stages = self.planner.plan(run).stages
        return {stage.id: estimates.tokens_of(self.planner, stage, ())[0] for stage in stages}

    def submit(self, runs: Sequence[Run], pruner: Pruner | None = None) -> Pending:
        self.stored.prefetch(runs)
        cursors = list(map(self.stored.cursor, runs))
        batch = RunBatch(runs, cursors, pruner, self.recorder)
        with self._lock:
            if self._is_closed:
                raise StoppedError
            self._unfinished.add(batch)
            self._submitted_ids.update(cursor.planned.run_id for cursor in cursors)
            self.asked_for.update(s.id for cursor in cursors for s in cursor.planned.stages)
        batch.future.add_done_callback(lambda _: self._unfinished.discard(batch))
        while not batch.future.done() and (found := self.stored.results(batch.jobs())):
            batch.advance(found, were_stored=True)
        if self.dry or time.monotonic() > self._deadline:
            batch.fail(StoppedError())
        if not batch.future.done():
            self._queue_for(batch).add(batch)
        return batch.future

    def finished(self, pending: Collection[Pending]) -> list[Pending]:
        while not (done := [future for future in pending if future.done()]):
            seconds_left = self._deadline - time.monotonic()
            if seconds_left <= 0:
                raise StoppedError
            assert self._queue is not None
            self._queue.wait(pending, min(seconds_left, 60))
        # Those that went well come first, so that they are recorded before an error is raised.
        good = [future for future in done if not future.exception()]
        if not good:
            done[0].result()  # It raises the error.
        return good

    def record(self, trial: TrialResult, absorbed_runs: Collection[str] = ()) -> None:
        self.recorder.record(trial, absorbed_runs)

    def record_rows(self, table: str, run_id: str, rows: Sequence[dict[str, Any]]) -> None:
        files = self.folder.files
        if not self.dry and tables.read_part(files, table, run_id) is None:
            own = [{"run_id": run_id, **row} for row in rows]
            tables.write_part(files, table, run_id, tables.from_rows(table, own))

    def release(self, results: Sequence[RunResult], keep: Sequence[RunResult] = ()) -> None:
        if self.dry or not any(result.run.settings.trains_all for result in results):
            return
        needing = [result.run for result in (*self.under_way(), *keep)]
        wanted = {stage for run in needing for stage in self.stage_ids(run)}
        for result in results:
            planned = self.planner.plan(result.run)
            drop_intermediate_weights(
                self.stored.store, planned, result, wanted, self._submitted_ids
            )

    def say(self, line: str) -> None:
        self.recorder.say(line)

    def read_state(self, name: str) -> dict[str, Any] | None:
        return self.folder.read(name)

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        if not self.dry:
            self.folder.write(name, state)

    def complete(self, runs: Sequence[Run]) -> list[RunSummary]:
        """Run independent runs, and record each as it ends. Returns them in that sequence."""
        first = len(self.completed)
        for result in self._as_they_end(runs):
            self.record([result])
            self.release([result])
            self.completed.append(RunSummary.of(result))
        return self.completed[first:]

    def require_weights(self, runs: Sequence[Run]) -> bool:
        lost = self.stored.without_weights(runs)
        if self.dry:
            self.stored.lost |= lost
        elif lost:
            self.say(f"The weights of {len(lost)} stage(s) are gone, and will be trained again.")
            self.stored.forget(lost)
        return bool(lost)

    def expect(self, runs: Sequence[Run], more: int = 0, like: Sequence[Run] = ()) -> None:
        """Tell the progress display what is left.

        Args:
            runs: the runs that are certain to come.
            more: the most stages that may come besides.
            like: runs whose stages are as large as those further ones. By default, `runs`.
        """
        coming = estimates.tokens_by_stage(self.planner, runs)
        similar = estimates.tokens_by_stage(self.planner, like)
        trained, scored = np.mean(list((similar or coming).values()) or [(0, 0)], axis=0)
        self.recorder.progress.expect(coming, more, (trained, scored))

    def under_way(self) -> list[RunResult]:
        """Return the runs that have been submitted and have not ended, as they stand."""
        batches = [batch for batch in list(self._unfinished) if not batch.future.done()]
        return [result for batch in batches for result in batch.results()]

    def close(self) -> None:
        """Give up whatever has not ended."""
        with self._lock:
            if self._is_closed:
                return
            self._is_closed = True
        unfinished = list(self._unfinished)
        for batch in unfinished:
            batch.fail(StoppedError())
        if self._queue:
            self._queue.close(abandon=bool(unfinished))
        self.recorder.progress.close()

    def _as_they_end(self, runs: Sequence[Run]) -> Iterator[RunResult]:
        self.stored.prefetch(runs)
        later = iter(runs)
        pending: list[Pending] = []
        while True:
            room = _RUNS_AHEAD + 2 * self.width - len(pending)
            pending += [self.submit([run]) for run in islice(later, room)]
            if not pending:
                return
            for future in self.finished(pending):
                pending.remove(future)
                yield from future.result()

    def _queue_for(self, batch: RunBatch) -> BatchQueue:
        """Put the batch's model into the store, and start the workers if they are not up."""
        with self._lock:
            if self._is_closed:
                raise StoppedError
            try:
                for run in batch.runs:
                    self.planner.supply(run)
            except OSError as error:
                raise StudyError(f"the model cannot be copied to the store: {error}") from None
            if self._queue is None:
                self.say(f"Training {'in' if self.layout.is_local else 'on'} {self.layout}.")
                self._queue = self._backend.open_queue(self.layout, self.planner, self.folder)
            return self._queue
