"""Score a stage that is stored, on the cluster's workers unless the answers are stored too."""

from collections.abc import Mapping

import ray

from olora_ray.domain.examples import Examples
from olora_ray.execution.ray.cluster import Cluster
from olora_ray.store.stages import Job, StageResult, StageStore
from olora_ray.utils.errors import StudyError


def score_stored(
    job: Job, rows: Mapping[str, Examples], store: StageStore, cluster: Cluster, workers: int | None
) -> StageResult:
    if stored := store.result(job):
        return stored
    cluster.check_shared_storage(store.files)
    pool = cluster.pool(cluster.layout(workers, None, parallel=1))
    pool.provide(rows)
    try:
        results: list[StageResult] = ray.get(pool.dispatcher.run.remote([job], 0))
    except ray.exceptions.RayError as error:
        raise StudyError(str(getattr(error, "cause", error))) from None
    return results[0]
