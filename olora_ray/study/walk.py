"""The way through a run's stages, one job at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from olora_ray.recipe import Base, Evaluation, Execution, Stage, StatisticsRecipe
from olora_ray.store.stages import Job, Record, Result

_MAX_RESTARTS = 5


@dataclass(frozen=True)
class Route:
    """All that a run will ask for."""

    run_id: str
    results: str
    base: Base
    root: str
    initial: str
    stages: tuple[Stage, ...]
    """A prelude is at position 0. A stage of all tasks at once is at the last position."""
    evaluations: tuple[tuple[Evaluation, ...], ...]
    """By position, from 0."""
    execution: Execution
    drift: bool = False
    forecast: StatisticsRecipe | None = None

    def id_at(self, position: int) -> str:
        return next((stage.id for stage in self.stages if stage.position == position), self.root)


@dataclass
class Walk:
    route: Route
    results: list[Result] = field(default_factory=list)
    """By position, from 0. One that has no stage gets an empty result."""
    error: str | None = None
    _restarts: int = 0

    @property
    def position(self) -> int:
        """The last one that is done."""
        return len(self.results) - 1

    @property
    def arrived(self) -> bool:
        return len(self.results) == len(self.route.evaluations)

    def job(self) -> Job:
        route, position = self.route, self._next()
        stages = tuple(stage for stage in route.stages if stage.position <= position)
        evaluations, earlier = route.evaluations[position], {stage.task for stage in stages[:-1]}
        return Job(
            route.results,
            route.run_id,
            route.base,
            route.root,
            stages,
            tuple(self.results[stage.position].record.checksum for stage in stages[:-1]),
            evaluations,
            route.execution,
            route.initial,
            tuple(rows for rows in evaluations if route.drift and rows.task in earlier),
            route.forecast if earlier else None,
        )

    def add(self, result: Result) -> None:
        """Take the answer to `job()`."""
        if result.lost_weights:
            self._restarts += 1
            if self._restarts <= _MAX_RESTARTS:
                self.results.clear()
                return
            result = Result(Record(error="its weights keep vanishing from the store"))
        if result.record.error:
            self.error = result.record.error
        else:
            self.results += [Result(Record())] * (self._next() - len(self.results)) + [result]

    def _next(self) -> int:
        return min(p for p in (0, *(s.position for s in self.route.stages)) if p > self.position)


def due(walks: Sequence[Walk]) -> list[Walk]:
    """Those that go next, of walks that keep in step. If one fails, all stop."""
    going = [walk for walk in walks if not walk.arrived]
    if not going or any(walk.error for walk in walks):
        return []
    position = min(walk.position for walk in going)
    return [walk for walk in going if walk.position == position]
