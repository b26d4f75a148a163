"""The driver's view of the stages that the store already holds."""

from collections.abc import Sequence
from dataclasses import replace

from olora_ray.runs.cursor import RunCursor
from olora_ray.runs.planner import Planner
from olora_ray.runs.retention import stages_to_restore
from olora_ray.runs.run import Run
from olora_ray.store.bundle import BundledFiles
from olora_ray.store.stages import Job, StageResult, StageStore, files_of
from olora_ray.store.tables import name_of


class StoredStages:
    """Answers jobs from the store, reading as little of it as it can."""

    def __init__(self, planner: Planner, files: BundledFiles) -> None:
        self.store = StageStore(files)
        self.lost: set[str] = set()
        """In a dry run: stored stages that would be trained again, since their weights are gone."""
        self._planner, self._files = planner, files
        self._remembered: dict[object, StageResult] = {}
        self._prefetched: set[object] = set()

    def has(self, stage_id: str) -> bool:
        return stage_id not in self.lost and self.store.has(stage_id)

    def results(self, jobs: Sequence[Job]) -> list[StageResult] | None:
        """Return the results of these jobs, or None unless all of them are stored."""
        found = []
        for job in jobs:
            result = self._remembered.get(_key(job)) or self.store.result(job)
            if result is None or job.stage_id in self.lost:
                return None
            found.append(result)
        return found

    def cursor(self, run: Run) -> RunCursor:
        """Start a run. One that has ended stays so, although format 3 kept fewer statistics."""
        planned = self._planner.plan(run)
        if planned.keeps and self._files.exists(name_of("runs", planned.run_id)):
            planned = replace(planned, keeps=None)
        return RunCursor(planned)

    def remember(self, job: Job, result: StageResult) -> None:
        """Keep a result in memory, so that `results` need not read it again."""
        self._remembered[_key(job)] = result

    def without_weights(self, runs: Sequence[Run]) -> set[str]:
        """Find the stored stages whose weights are gone, but which these runs' models need."""
        self.prefetch(runs)
        checked: dict[str, bool] = {}
        return {
            stage
            for run in runs
            for stage in stages_to_restore(self.store, self._planner.plan(run), checked)
        }

    def forget(self, stage_ids: set[str]) -> None:
        """Make these stages count as never trained."""
        self._remembered.clear()
        for stage_id in stage_ids:
            self.store.forget(stage_id)

    def prefetch(self, runs: Sequence[Run]) -> None:
        """Fetch from a bucket, side by side, the small files that these runs will ask for."""
        files = self._files
        names: list[str] = []
        if files.is_local:
            return
        for planned in map(self._planner.plan, runs):
            key = planned.run_id, planned.evaluations[-1]
            if key not in self._prefetched:
                self._prefetched.add(key)
                names += [name_of(table, planned.run_id) for table in ("runs", "stages", "scores")]
                for position, evaluations in enumerate(planned.evaluations):
                    names += files_of(planned.id_at(position), evaluations)
        files.prefetch(dict.fromkeys(names))


def _key(job: Job) -> object:
    measured = job.evaluations, job.drift, job.forecast, job.keeps, job.foresight
    return job.stage_id, job.parent_checksum, measured
