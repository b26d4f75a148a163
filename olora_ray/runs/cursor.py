"""The stages that a run needs, and a cursor that goes through them one job at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.plugins.source import PluginSource
from olora_ray.settings.declarations import Execution, StatisticsSettings
from olora_ray.store.stages import Job, Record, StageResult

_MAX_RESTARTS = 5


@dataclass(frozen=True)
class PlannedRun:
    """Every stage and evaluation of a run, with its id."""

    run_id: str
    results: str
    base: ModelSpec
    root: str
    initial: str
    stages: tuple[Stage, ...]
    """A prelude is at position 0. A stage of all tasks at once is at the last position."""
    evaluations: tuple[tuple[Evaluation, ...], ...]
    """By position, from 0."""
    execution: Execution
    drift: bool = False
    forecast: StatisticsSettings | None = None
    plugins: tuple[PluginSource, ...] = ()
    lambda1_acts: tuple[bool, ...] = ()
    """For each of `stages`: whether a λ1 above 0 would change it."""

    def id_at(self, position: int) -> str:
        return next((stage.id for stage in self.stages if stage.position == position), self.root)


@dataclass
class RunCursor:
    """How far a run has got, and the job that it needs next."""

    planned: PlannedRun
    results: list[StageResult] = field(default_factory=list)
    """By position, from 0. One that has no stage gets an empty result."""
    error: str | None = None
    _restarts: int = 0

    @property
    def position(self) -> int:
        """The last one that is done."""
        return len(self.results) - 1

    @property
    def is_finished(self) -> bool:
        return len(self.results) == len(self.planned.evaluations)

    def job(self) -> Job:
        planned, position = self.planned, self._next()
        stages = tuple(stage for stage in planned.stages if stage.position <= position)
        evaluations, earlier = planned.evaluations[position], {stage.task for stage in stages[:-1]}
        return Job(
            planned.results,
            planned.run_id,
            planned.base,
            planned.root,
            stages,
            tuple(self.results[stage.position].record.checksum for stage in stages[:-1]),
            evaluations,
            planned.execution,
            planned.initial,
            tuple(rows for rows in evaluations if planned.drift and rows.task in earlier),
            planned.forecast if earlier else None,
            planned.plugins,
        )

    def add(self, result: StageResult) -> None:
        """Take the result of `job()`."""
        if result.lost_weights:
            self._restarts += 1
            if self._restarts <= _MAX_RESTARTS:
                self.results.clear()
                return
            result = StageResult(Record(error="its weights keep vanishing from the store"))
        if result.record.error:
            self.error = result.record.error
        else:
            self.results += [StageResult(Record())] * (self._next() - len(self.results)) + [result]

    def _next(self) -> int:
        return min(p for p in (0, *(s.position for s in self.planned.stages)) if p > self.position)


def due(cursors: Sequence[RunCursor]) -> list[RunCursor]:
    """The cursors that are furthest behind, and so go next. If one has failed, none does."""
    going = [cursor for cursor in cursors if not cursor.is_finished]
    if not going or any(cursor.error for cursor in cursors):
        return []
    position = min(cursor.position for cursor in going)
    return [cursor for cursor in going if cursor.position == position]
