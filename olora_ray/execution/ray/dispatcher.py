"""Answers each job from the store, or else queues it for a group. It runs as one Ray actor."""

import asyncio
import time
from bisect import insort
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from olora_ray.domain.examples import Examples
from olora_ray.execution.ray.probe import Member
from olora_ray.store.files import Files
from olora_ray.store.stages import Job, Record, StageResult, StageStore
from olora_ray.utils.errors import StudyError

MAX_ATTEMPTS = 5
"""A job fails once this many groups have died while they worked on it."""
_HEARTBEAT_SECONDS = 20  # Idle workers wait in a collective, and those time out.
_MOST_LINGERING_SECONDS, _LINGERING_SHARE = 3.0, 0.25
"""A group waits for its run's next job for this share of the time that its last one took."""


@dataclass
class _QueuedJob:
    job: Job
    priority: int
    result: "asyncio.Future[StageResult]"
    attempts: int = 0
    started_at: float = 0.0
    node_fault: str | None = None
    """What went wrong in the attempt under way, if the node was to blame and not the job."""


@dataclass(frozen=True)
class Status:
    """What the dispatcher is busy with."""

    groups_up: int
    queued: int
    working: list[tuple[str, float]]
    """For each job under way: its task, and its seconds so far."""
    looking_up: int
    """The number of jobs that wait for the store, or for another request of their stage."""
    answered: int = 0
    """How many jobs have been answered so far."""


class Dispatcher:
    """The study's one queue of jobs. Each stage is trained once, however many runs ask for it."""

    def __init__(self, hub_token: str | None = None) -> None:
        self._hub_token = hub_token
        self._examples: dict[str, Examples] = {}
        self._queue: list[_QueuedJob] = []
        self._working: dict[str, _QueuedJob] = {}  # by group
        self._holds: dict[str, set[str]] = {}  # the stages that each group has in memory
        self._lingering: dict[str, tuple[str, float]] = {}  # for a child of this stage, until then
        self._controllers: dict[str, tuple[str, Any]] = {}
        self._members: defaultdict[str, dict[int, Member]] = defaultdict(dict)
        self._dead: set[str] = set()
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._changed = asyncio.Event()
        self._stopped = asyncio.Event()
        self._fatal: str | None = None
        self._unanswered = self._answered = 0
        self._mail: defaultdict[str, asyncio.Queue[Any]] = defaultdict(asyncio.Queue)
        self._store = cache(lambda results: StageStore(Files(results, known=True)))

    # For the driver and its trials.

    async def provide(self, examples: dict[str, Examples]) -> None:
        """Keep tokenised rows by their id, for the workers to fetch."""
        self._examples |= examples

    async def run(self, jobs: Sequence[Job], priority: int) -> list[StageResult]:
        """Return the results of some jobs, from the store or from a group.

        Jobs with a lower `priority` go first, so that earlier runs end before later ones begin.
        """
        self._unanswered += len(jobs)
        try:
            return await asyncio.gather(*(self._result(job, priority) for job in jobs))
        finally:
            self._unanswered -= len(jobs)
            self._answered += len(jobs)

    async def send(self, trial: str, message: Any) -> None:
        """Tell a Tune trial what its next step is, which Tune itself has no way to do."""
        self._mail[trial].put_nowait(message)

    async def receive(self, trial: str) -> Any:
        """Wait for the next message to a Tune trial."""
        message = await self._mail[trial].get()
        del self._mail[trial]
        return message

    async def _result(self, job: Job, priority: int) -> StageResult:
        # Requests for one stage take turns, so the second finds what the first had trained.
        async with self._locks[job.stage_id]:
            if stored := await asyncio.to_thread(self._store(job.results).result, job):
                return stored
            if self._fatal:
                raise StudyError(self._fatal)
            queued = _QueuedJob(job, priority, asyncio.get_running_loop().create_future())
            self._enqueue(queued)
            return await queued.result

    async def status(self) -> Status:
        now = time.monotonic()
        working = [
            (q.job.stages[-1].task if q.job.stages else "the untrained model", now - q.started_at)
            for q in self._working.values()
        ]
        others = self._unanswered - len(self._queue) - len(working)
        return Status(len(self._holds), len(self._queue), working, others, self._answered)

    async def members(self) -> tuple[list[Member], str | None]:
        """Return the workers of the group that started last, and any fatal error."""
        return list(next(reversed(self._members.values()), {}).values()), self._fatal

    async def group_died(self, group: str, error: str, *, preempted: bool = False) -> bool:
        """Queue a dead group's job again. Returns whether the group had ever been up.

        A preemption does not count as one of the job's attempts. If a node was to blame for the
        last one, the study ends: a failed run would teach the search to avoid sound settings.
        """
        self._dead.add(group)
        if self._lingering.pop(group, None):
            self._changed.set()
        if queued := self._working.pop(group, None):
            if not preempted:
                queued.attempts += 1
            if queued.attempts < MAX_ATTEMPTS:
                self._enqueue(queued)
            elif queued.node_fault:
                self._enqueue(queued)
                await self.abort(f"{MAX_ATTEMPTS} groups in turn have failed: {queued.node_fault}")
            else:
                cause = f"its workers died {MAX_ATTEMPTS} times: {error}"
                queued.result.set_result(StageResult(Record(error=cause)))
        return self._holds.pop(group, None) is not None

    async def abort(self, error: str) -> None:
        """Fail every job that is queued or under way, and every later one that is not stored."""
        self._fatal = error
        for queued in [*self._queue, *self._working.values()]:
            queued.result.set_exception(StudyError(error))
        self._queue, self._working = [], {}

    async def controller_of(self, group: str) -> tuple[str, Any] | None:
        """Return a group's Ray Train run id and controller, or None until that has started."""
        return self._controllers.get(group)

    async def stop(self) -> list[str]:
        """Tell the groups to stop. Returns those with a controller, for the caller to end."""
        self._stopped.set()
        self._changed.set()
        return list(self._controllers)

    # For the groups.

    async def register_controller(self, group: str, run_id: str, controller: Any) -> bool:
        """Note a group's controller. Returns whether the group is still wanted."""
        self._controllers[group] = run_id, controller
        return not self._stopped.is_set()

    async def introduce(self, group: str, rank: int, member: Member) -> None:
        """Note a worker that has started, for `members`."""
        if member.sums_agree is not None or rank not in self._members[group]:
            self._members[group][rank] = member

    async def examples(self, rows: str) -> Examples:
        return self._examples[rows]

    async def next_job(self, group: str) -> Job | Literal["wait", "stop"]:
        """Give a group its next job, or "wait" if none comes within a heartbeat."""
        if unfinished := self._working.pop(group, None):  # Ray has restarted this group.
            self._enqueue(unfinished)
        if group not in self._dead:
            self._holds.setdefault(group, set())
        parent, until = self._lingering.get(group, ("", 0.0))
        while until > time.monotonic() and not (self._child_of(parent) or self._stopped.is_set()):
            await self._change(until - time.monotonic())
        if self._lingering.pop(group, None):
            self._changed.set()  # Other groups may now take any further children.
        if not self._open_jobs() and not self._stopped.is_set():
            await self._change(_HEARTBEAT_SECONDS)
        if self._stopped.is_set() or group in self._dead:
            return "stop"
        if not (jobs := self._open_jobs()):
            return "wait"
        # Among the jobs that are about to start, a group prefers one whose parent it holds.
        held = self._holds[group]
        first = jobs[: len(self._holds)]
        near = (q for q in first if q.job.stages and q.job.stages[-1].parent_id in held)
        queued = self._child_of(parent) or next(near, jobs[0])
        self._queue = [waiting for waiting in self._queue if waiting is not queued]
        queued.started_at, queued.node_fault = time.monotonic(), None
        self._working[group] = queued
        self._holds[group] = {stage.id for stage in queued.job.stages}
        return queued.job

    async def finish(self, group: str, result: StageResult) -> None:
        """Take the result of a group's job.

        The run's next job is still to come, by way of the driver. Were the group to take another
        run's meanwhile, it would have to read all of that run's earlier stages.
        """
        if queued := self._working.pop(group, None):
            job, now = queued.job, time.monotonic()
            if job.stages and not (job.is_last or job.runs_in_turn > 1 or result.record.error):
                seconds = min(_LINGERING_SHARE * (now - queued.started_at), _MOST_LINGERING_SECONDS)
                self._lingering[group] = job.stage_id, now + seconds
            queued.result.set_result(result)

    async def blame_node(self, group: str, cause: str) -> None:
        """Note that a group is about to die through no fault of its job."""
        if queued := self._working.get(group):
            queued.node_fault = cause

    async def hub_token(self) -> str | None:
        """Return the driver's `HF_TOKEN`. In a runtime environment, Ray would log it."""
        return self._hub_token

    async def until_stopped(self) -> None:
        await self._stopped.wait()

    async def _change(self, seconds: float) -> None:
        """Wait until there may be another job to take, for at most so many seconds."""
        self._changed.clear()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), seconds)

    def _child_of(self, stage_id: str) -> _QueuedJob | None:
        """Return the first queued job that goes on from a stage."""
        children = (
            q for q in self._queue if q.job.stages and q.job.stages[-1].parent_id == stage_id
        )
        return next(children, None) if stage_id else None

    def _open_jobs(self) -> list[_QueuedJob]:
        """List the queued jobs that no group is waiting for."""
        awaited = [self._child_of(parent) for parent, _ in self._lingering.values()]
        return [queued for queued in self._queue if not any(queued is own for own in awaited)]

    def _enqueue(self, queued: _QueuedJob) -> None:
        insort(self._queue, queued, key=lambda other: other.priority)
        self._changed.set()
