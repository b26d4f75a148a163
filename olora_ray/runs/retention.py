"""Which weights a run needs on disk.

Records and answers outlive weights, so a stage without them still counts as done. It is trained
again only if something new is built on it, or a run is asked for that must be usable.
"""

from collections.abc import Collection

from olora_ray.plugins.registry import METHODS
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.run import RunResult
from olora_ray.store.stages import StageStore


def drop_intermediate_weights(
    store: StageStore,
    planned: PlannedRun,
    result: RunResult,
    wanted: Collection[str],
    own: Collection[str],
) -> None:
    """Delete the weights of a run that trains whole models, except those that it answers with.

    A complete run keeps its last stage, or all of them if it needs the task id. A pruned run keeps
    none.

    Args:
        wanted: the ids of the stages that other runs still need.
        own: the ids of this study's runs. What another study has trained is left alone.
    """
    settings = result.run.settings
    if not settings.trains_all or result.error:
        return
    stages = [stage for stage in planned.stages if 0 < stage.position <= result.position]
    if result.status == "complete":
        stages = [] if settings.method_spec.needs_task_id else stages[:-1]
    for stage in stages:
        record = result.results[stage.position].record
        if stage.id not in wanted and record.trained_for in own:
            store.drop_weights(stage.id, record.checksum)


def stages_to_restore(
    store: StageStore, planned: PlannedRun, is_whole: dict[str, bool]
) -> list[str]:
    """List the stored stages that a run's model needs, and whose weights are gone or damaged.

    The list includes any earlier stage that must be trained again to get to them.

    Args:
        is_whole: for each stage id that has been checked, whether its weights are whole. This call
            adds to it.
    """
    records, parent = {}, planned.past.checksum
    for stage in planned.stages:
        record = store.record(stage.id, parent)
        if record is None or record.error:
            break
        records[stage.id] = record
        parent = record.checksum
    spec = METHODS[planned.base.method]
    lost = []
    for stage_id, record in reversed(records.items()):
        if stage_id not in is_whole:
            is_whole[stage_id] = store.weights_are_whole(stage_id, record)
        if not is_whole[stage_id]:
            lost.append(stage_id)
        elif spec.last_state_only and not spec.needs_task_id:
            break
    return lost
