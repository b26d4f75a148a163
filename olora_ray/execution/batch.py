"""Runs that go through their stages in step, and the future that waits for them."""

from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from olora_ray.runs.cursor import RunCursor, due
from olora_ray.runs.run import Run, RunResult
from olora_ray.search.problem import Keep, Pending
from olora_ray.store.stages import Job, StageResult

_SEARCHED = ("trial", "baseline")


@dataclass(eq=False)
class RunBatch:
    """Runs that are pruned or fail together, such as one schedule on each seed of a search."""

    runs: Sequence[Run]
    cursors: list[RunCursor]
    keep: Keep | None
    priority: int
    future: Pending = field(default_factory=Future)
    in_flight: Any = None
    """Ray's reference to the results of `jobs()`, once the dispatcher has them."""

    @property
    def is_trial(self) -> bool:
        return self.runs[0].role in _SEARCHED

    @property
    def is_tuned(self) -> bool:
        """Whether Ray Tune steps it. A further round of scoring is no new trial."""
        return self.is_trial and not self.runs[0].round

    def jobs(self) -> list[Job]:
        return [cursor.job() for cursor in due(self.cursors)]

    def advance(self, results: Sequence[StageResult]) -> bool:
        """Take the results of `jobs()`. Returns False if the runs end here or are pruned."""
        for cursor, result in zip(due(self.cursors), results, strict=True):
            cursor.add(result)
        positions = {cursor.position for cursor in self.cursors}
        if not due(self.cursors):
            return False
        is_boundary = len(positions) == 1 and min(positions) > 0
        return not (self.keep and is_boundary) or self.keep(self.results())

    def results(self) -> list[RunResult]:
        """The runs as they stand."""
        return [
            RunResult(run, cursor.plan.run_id, tuple(cursor.results), cursor.error)
            for run, cursor in zip(self.runs, self.cursors, strict=True)
        ]

    def finish(self) -> None:
        with suppress(InvalidStateError):
            self.future.set_result(self.results())

    def fail(self, error: BaseException) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)
