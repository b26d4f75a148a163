"""Takes a session's batches through the dispatcher, and those of a search through Ray Tune too."""

import threading
import time
from collections import deque
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import ray

from olora_ray.execution.backend import Backend, BatchQueue
from olora_ray.execution.batch import RunBatch
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.ray.pool import Pool
from olora_ray.execution.ray.watchdog import StallCheck
from olora_ray.runs import recording
from olora_ray.runs.planner import Planner
from olora_ray.search.problem import Pending
from olora_ray.utils.errors import StudyError

if TYPE_CHECKING:
    from olora_ray.execution.ray.tune_bridge import TuneBridge


@dataclass(eq=False)
class DispatchedBatch:
    """A batch whose jobs go to the dispatcher, one stage at a time."""

    batch: RunBatch
    dispatcher: Any
    priority: int
    in_flight: Any = None
    """Ray's reference to the results of the jobs that were sent last."""

    def send(self) -> None:
        self.in_flight = self.dispatcher.run.remote(self.batch.jobs(), self.priority)

    def resume(self) -> bool:
        """Take the results in flight, and send the next jobs. Returns whether there are any."""
        batch = self.batch
        try:
            if not batch.future.done():
                batch.advance(ray.get(self.in_flight))
            if not batch.future.done():
                self.send()
        except ray.exceptions.RayTaskError as error:
            batch.fail(StudyError(str(error.cause)))
        except ray.exceptions.RayError as error:
            batch.fail(StudyError(f"the cluster's head was lost: {error}"))
        except BaseException as error:  # Or its future would be waited for forever.
            batch.fail(error)
        return not batch.future.done()


class RayQueue(BatchQueue):
    """With several groups, all batches are under way at once, so that no group waits.

    A single group gets one batch at a time, so that its runs end one after the other.
    """

    def __init__(self, backend: Backend, pool: Pool, planner: Planner, folder: StudyFolder) -> None:
        self._backend, self._pool, self._planner, self._folder = backend, pool, planner, folder
        self._priorities = count()
        self._in_line = deque[DispatchedBatch]()
        self._callbacks = ThreadPoolExecutor(1)
        self._tune: TuneBridge | None = None
        self._stall_check = StallCheck(pool.dispatcher, time.monotonic())
        self._is_closed = False
        self._lock = threading.RLock()

    def add(self, batch: RunBatch) -> None:
        with self._lock:
            self._pool.provide(dict(self._planner.datasets.by_id))
            dispatched = DispatchedBatch(batch, self._pool.dispatcher, next(self._priorities))
            if self._pool.layout.groups > 1:
                self._start(dispatched)
                return
            self._in_line.append(dispatched)
            if len(self._in_line) == 1:
                self._start_first_in_line()

    def wait(self, pending: Collection[Pending], seconds: float) -> None:
        if wait(pending, seconds, FIRST_COMPLETED).done:
            self._stall_check.saw_progress(time.monotonic())
        else:
            self._stall_check.check(time.monotonic())

    def close(self, *, abandon: bool) -> None:
        with self._lock:
            self._is_closed = True
        if abandon:
            self._backend.release()
        if self._tune:
            self._tune.close()
        self._callbacks.shutdown()

    def _start_first_in_line(self) -> None:
        first = self._in_line[0]
        first.batch.future.add_done_callback(lambda _: self._later(self._next_in_line))
        try:
            if not first.batch.future.done():
                self._start(first)
        except Exception as error:  # In a callback, no one else would hear of it.
            first.batch.fail(error)

    def _next_in_line(self) -> None:
        with self._lock:
            self._in_line.popleft()
            if self._in_line:
                self._start_first_in_line()

    def _start(self, dispatched: DispatchedBatch) -> None:
        """Send a batch's first jobs. Ray Tune then advances a trial, and a callback any other."""
        if self._is_closed:
            return
        batch = dispatched.batch
        dispatched.send()
        if not batch.is_trial:
            self._resume_when_done(dispatched)
            return
        from olora_ray.execution.ray.tune_bridge import TuneBridge  # Tune is slow to import.

        self._tune = self._tune or TuneBridge(self._pool, self._folder)
        seeds = {"seeds": sorted({run.seed for run in batch.runs})}
        self._tune.add(dispatched, recording.config_of(self._planner, batch.runs[0]) | seeds)

    def _resume_when_done(self, dispatched: DispatchedBatch) -> None:
        future = dispatched.in_flight.future()
        future.add_done_callback(lambda _: self._later(self._resume, dispatched))

    def _resume(self, dispatched: DispatchedBatch) -> None:
        if dispatched.resume():
            self._resume_when_done(dispatched)

    def _later(self, *call: Any) -> None:
        """Make a call in our own thread: Ray's callbacks must not block."""
        with suppress(RuntimeError):  # The queue has been closed.
            self._callbacks.submit(*call)
