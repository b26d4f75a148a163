"""Gets runs done: from the store where it can, and else on the groups, which start only then."""

import math
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import TYPE_CHECKING, Any

from olora_ray.cluster.connection import Cluster
from olora_ray.cluster.hardware import Layout
from olora_ray.errors import StudyError
from olora_ray.search.problem import Pending, StoppedError
from olora_ray.search.request import Keep, Request
from olora_ray.search.turns import Turns
from olora_ray.store.stages import Job, Result, StageStore
from olora_ray.study import estimate, recording
from olora_ray.study.folder import StudyFolder
from olora_ray.study.planner import Planner
from olora_ray.study.progress import Progress
from olora_ray.study.run import Outcome, Run
from olora_ray.study.thinning import thin
from olora_ray.study.walk import Walk

if TYPE_CHECKING:
    from olora_ray.cluster.pool import Pool
    from olora_ray.search.tuner import TuneLoop

_SEARCHED = ("trial", "baseline")


class Runner:
    """With `dry`, it writes nothing, and raises `StoppedError` where it would have to train."""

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
        self._cluster, self._store = cluster, StageStore(planner.files)
        self._deadline = time.monotonic() + 3600 * (max_hours or math.inf)
        # One more than there are groups, so that a group finds its next job waiting.
        self._turns = Turns(layout.groups + 1)
        self._tune: TuneLoop | None = None
        self._requests: set[Request] = set()
        self._run_ids: set[str] = set()
        self._known: dict[object, Result] = {}
        self._closed = self._has_started = False
        self._lock = threading.RLock()

    def stage_ids(self, run: Run) -> list[str]:
        return [stage.id for stage in self.planner.route(run).stages]

    def has(self, stage_id: str) -> bool:
        return self._store.has(stage_id)

    def expect(self, runs: Sequence[Run], more: int = 0) -> None:
        """Tell the progress display that these runs, and `more` stages, are all that is left."""
        self.progress.expect(len({stage for run in runs for stage in self.stage_ids(run)}) + more)

    def submit(self, runs: Sequence[Run], keep: Keep | None = None) -> Pending:
        """Start runs that keep in step. Those of a search become one Tune trial."""
        searched = runs[0].role in _SEARCHED
        walks = [Walk(self.planner.route(run)) for run in runs]
        request = Request(runs, walks, keep, self._remember if searched else self._count)
        with self._lock:
            if self._closed:
                raise StoppedError
            self._requests.add(request)
            self._run_ids.update(walk.route.run_id for walk in walks)
        request.future.add_done_callback(lambda _: self._requests.discard(request))
        if not searched:
            self._turns.add(self._walk(request))
        elif self._needs_work(request):
            self._hand_to_tune(request)
        return request.future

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

    def complete(self, runs: Sequence[Run]) -> Iterator[Outcome]:
        """Do and record independent runs, and yield each as it ends."""
        pending: dict[Future[list[Outcome]], None] = {self.submit([run]): None for run in runs}
        while pending:
            for future in self.finished(pending):
                del pending[future]
                self.record(outcome := future.result()[0])
                self.release([outcome])
                yield outcome

    def record(self, outcome: Outcome, heir_of: Collection[str] = ()) -> None:
        if self.dry:
            return
        recording.record(self.planner, outcome, self.layout.workers, heir_of)
        if outcome.status == "complete" and self._has_started:
            estimate.note_timing(self.planner, outcome)
        if outcome.error:
            self.say(f"{outcome.run.order}, {outcome.run.label}: failed: {outcome.error}")

    def release(self, outcomes: Sequence[Outcome], keep: Sequence[Outcome] = ()) -> None:
        """Nothing more will be built on these runs, except where they overlap with `keep`."""
        if self.dry or not any(outcome.run.settings.trains_all for outcome in outcomes):
            return
        going = [run for r in list(self._requests) if not r.future.done() for run in r.runs]
        wanted = {
            stage for run in (*going, *(o.run for o in keep)) for stage in self.stage_ids(run)
        }
        for outcome in outcomes:
            thin(self._store, self.planner.route(outcome.run), outcome, wanted, self._run_ids)

    def say(self, line: str) -> None:
        if not self.dry:
            self.progress.say(line)

    def recall(self, name: str) -> dict[str, Any] | None:
        return self.folder.read(name)

    def note(self, name: str, record: dict[str, Any]) -> None:
        if not self.dry:
            self.folder.write(name, record)

    def close(self) -> None:
        """Whatever has not ended is given up."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        unfinished = list(self._requests)
        for request in unfinished:
            request.fail(StoppedError())
        if unfinished and self._has_started:
            self._cluster.release()
        if self._tune:
            self._tune.close()
        self._turns.close()
        self.progress.close()

    def _needs_work(self, request: Request) -> bool:
        """Go as far as the store leads."""
        while not request.future.done():
            found = [self._known.get(_key(j)) or self._store.result(j) for j in request.jobs()]
            if all(found):
                request.advance([result for result in found if result], stored=True)
            elif self.dry or time.monotonic() > self._deadline:
                request.fail(StoppedError())
            else:
                return True
        return False

    def _walk(self, request: Request) -> Iterator[str]:
        try:
            if self._needs_work(request):
                from olora_ray.search.trial import ask

                dispatcher = self._pool(request).dispatcher
                while not request.future.done():
                    yield request.jobs()[0].stage_id
                    request.advance(ask(dispatcher, request.walks))
        except BaseException as error:  # Or its future would be waited for forever.
            request.fail(error)

    def _hand_to_tune(self, request: Request) -> None:
        from olora_ray.search.tuner import TuneLoop

        pool = self._pool(request)
        # A candidate is one stage. Queued at once, siblings train with no pause for Tune's turns.
        for job in request.jobs():
            if job.stages and job.stages[-1].position == request.runs[0].until:
                pool.dispatcher.stage.remote(job)
        with self._lock:
            self._tune = self._tune or TuneLoop(pool.name, self.width)
        self._tune.add(request)

    def _pool(self, request: Request) -> "Pool":
        with self._lock:
            if self._closed:
                raise StoppedError
            try:
                for run in request.runs:
                    self.planner.supply(run)
            except OSError as error:
                raise StudyError(f"the model cannot be copied to the results: {error}") from None
            if not self._has_started:
                self._has_started = True
                self.say(f"Training on {self.layout}.")
            pool = self._cluster.pool(self.layout)
            pool.provide(dict(self.planner.datasets.by_id))
            return pool

    def _count(self, job: Job, result: Result, stored: bool) -> None:
        if job.stages and not result.lost_weights:
            self.progress.saw(job.stage_id, stored=stored)

    def _remember(self, job: Job, result: Result, stored: bool) -> None:
        """Candidates walk the same path again and again, and need not read it each time."""
        self._count(job, result, stored)
        if not (result.lost_weights or result.record.error):
            self._known[_key(job)] = result


def _key(job: Job) -> object:
    return job.stage_id, job.parent_checksum, job.evaluations, job.drift, job.forecast
