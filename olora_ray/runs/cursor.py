"""The stages that a run needs, and a cursor that goes through them one job at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.past import Foresight, Past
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
    """The location of the store."""
    base: ModelSpec
    past: Past
    initial: str
    """The checksum of `--init-adapter`. Empty without one."""
    stages: tuple[Stage, ...]
    """The run's stages. A prelude is at position 0, and a stage of all tasks at the last one."""
    evaluations: tuple[tuple[Evaluation, ...], ...]
    """What is scored at each position, from 0."""
    execution: Execution
    drift: bool = False
    forecast: StatisticsSettings | None = None
    keeps: StatisticsSettings | None = None
    """The statistics that are measured for the last task too, while its rows are at hand."""
    foresight: Foresight | None = None
    plugins: tuple[PluginSource, ...] = ()
    lambda1_acts: tuple[bool, ...] = ()
    """For each of `stages`: whether a λ1 above 0 would change it."""

    def id_at(self, position: int) -> str:
        """Return the id of the stage at a position, or the past's model's if there is none."""
        ids = (stage.id for stage in self.stages if stage.position == position)
        return next(ids, self.past.root)


@dataclass
class RunCursor:
    """How far a run has got, and the job that it needs next."""

    planned: PlannedRun
    results: list[StageResult] = field(default_factory=list)
    """The result at each position, from 0. A position that has no stage gets an empty one."""
    error: str | None = None
    _restarts: int = 0

    @property
    def position(self) -> int:
        """The last position that is done, or -1 at the start."""
        return len(self.results) - 1

    @property
    def is_finished(self) -> bool:
        return len(self.results) == len(self.planned.evaluations)

    def job(self) -> Job:
        planned, past = self.planned, self.planned.past
        position = self._next_position()
        stages = tuple(stage for stage in planned.stages if stage.position <= position)
        evaluations = planned.evaluations[position]
        is_last = position == len(planned.evaluations) - 1
        old_tasks = {*past.learned, *(stage.task for stage in stages[:-1])} if stages else set()
        on_old_tasks = tuple(
            evaluation for evaluation in evaluations if evaluation.task in old_tasks
        )
        return Job(
            results=planned.results,
            run_id=planned.run_id,
            base=planned.base,
            root=past.root,
            # A worker gets the very stages of the unbroken stream, whose seeds go by position.
            stages=tuple(replace(s, position=s.position + len(past.learned)) for s in stages)
            if past.learned
            else stages,
            lineage=tuple(self.results[stage.position].record.checksum for stage in stages[:-1]),
            evaluations=evaluations,
            execution=planned.execution,
            before=past.links,
            root_checksum=past.checksum,
            protected=past.protected,
            is_last=is_last,
            keeps=planned.keeps if is_last else None,
            foresight=planned.foresight if stages else None,
            drift=on_old_tasks if planned.drift else (),
            forecast=planned.forecast if old_tasks else None,
            plugins=planned.plugins,
        )

    def add(self, result: StageResult) -> None:
        """Take the result of `job()`. If weights were lost, go back to the start of the run."""
        if result.lost_weights:
            self._restarts += 1
            if self._restarts <= _MAX_RESTARTS:
                self.results.clear()
                return
            result = StageResult(Record(error="its weights keep vanishing from the store"))
        if result.record.error:
            self.error = result.record.error
        else:
            skipped = self._next_position() - len(self.results)
            self.results += [StageResult(Record())] * skipped + [result]

    def _next_position(self) -> int:
        return min(p for p in (0, *(s.position for s in self.planned.stages)) if p > self.position)


def due(cursors: Sequence[RunCursor]) -> list[RunCursor]:
    """Return the cursors that go next: those furthest behind, or none if one has failed."""
    unfinished = [cursor for cursor in cursors if not cursor.is_finished]
    if not unfinished or any(cursor.error for cursor in cursors):
        return []
    position = min(cursor.position for cursor in unfinished)
    return [cursor for cursor in unfinished if cursor.position == position]
