"""Runs that go through their stages in step, and the future that waits for them."""

from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field, replace

from olora_ray.execution.recorder import Recorder
from olora_ray.runs.cursor import RunCursor, due
from olora_ray.runs.run import Run, RunResult
from olora_ray.search.problem import Pending, Pruner
from olora_ray.store.stages import Job, StageResult

_ROLES_OF_TRIALS = ("trial", "baseline")


@dataclass(eq=False)
class RunBatch:
    """Runs that are pruned or fail together, such as one schedule on each seed of a search."""

    runs: Sequence[Run]
    cursors: list[RunCursor]
    pruner: Pruner | None
    recorder: Recorder
    future: Pending = field(default_factory=Future)

    @property
    def is_trial(self) -> bool:
        """Whether the runs are a trial of a search, or its baseline."""
        return self.runs[0].role in _ROLES_OF_TRIALS

    @property
    def is_on_last_jobs(self) -> bool:
        return all(job.is_last for job in self.jobs())

    def jobs(self) -> list[Job]:
        """Return the jobs that the batch needs next. They can be done side by side."""
        # Whole models are too large to hold one for each run.
        held = 1 if self.runs[0].settings.trains_all else len(self.runs)
        return [replace(cursor.job(), runs_in_turn=held) for cursor in due(self.cursors)]

    def advance(self, results: Sequence[StageResult], *, were_stored: bool = False) -> None:
        """Take the results of `jobs()`. If the runs end or are pruned here, resolve the future."""
        for cursor, result in zip(due(self.cursors), results, strict=True):
            self.recorder.job_ended(cursor.job(), result, were_stored, is_trial=self.is_trial)
            cursor.add(result)
        has_ended = not due(self.cursors) or self._is_pruned()
        self.recorder.runs_advanced(self.results(), has_ended)
        if has_ended:
            with suppress(InvalidStateError):  # It has been given up meanwhile.
                self.future.set_result(self.results())

    def results(self) -> list[RunResult]:
        """Return the runs as they stand."""
        return [
            RunResult(run, c.planned.run_id, tuple(c.results), c.error, c.planned.past.learned)
            for run, c in zip(self.runs, self.cursors, strict=True)
        ]

    def fail(self, error: BaseException) -> None:
        """Make whoever waits for the batch raise `error`, unless the batch has already ended."""
        with suppress(InvalidStateError):
            self.future.set_exception(error)

    def _is_pruned(self) -> bool:
        """Ask the pruner, but only where all runs have just learned the same task."""
        positions = {cursor.position for cursor in self.cursors}
        is_boundary = len(positions) == 1 and min(positions) > 0
        return self.pruner is not None and is_boundary and self.pruner.prunes(self.results())
