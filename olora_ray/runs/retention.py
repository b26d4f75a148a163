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
    plan: PlannedRun,
    outcome: RunResult,
    wanted: Collection[str],
    own: Collection[str],
) -> None:
    """Where each stage is a whole model, delete all but a run's last, and that too if pruned.

    Args:
        wanted: stages that other runs still need.
        own: the runs of this study. What another study has trained is left alone.
    """
    settings = outcome.run.settings
    if not settings.trains_all or outcome.error:
        return
    stages = [stage for stage in plan.stages if 0 < stage.position <= outcome.position]
    if outcome.status == "complete":
        stages = [] if settings.method_spec.needs_task_id else stages[:-1]
    for stage in stages:
        record = outcome.results[stage.position].record
        if stage.id not in wanted and record.trained_for in own:
            store.drop_weights(stage.id, record.checksum)


def stages_to_restore(store: StageStore, plan: PlannedRun, is_whole: dict[str, bool]) -> list[str]:
    """Stored stages whose weights are gone or damaged, though the run's model needs them.

    With them come the earlier ones that it takes to train them again.

    Args:
        is_whole: by stage id, what is known already. It is added to.
    """
    records, parent = {}, ""
    for stage in plan.stages:
        if (record := store.record(stage.id, parent)) is None or record.error:
            break
        records[stage.id], parent = record, record.checksum
    spec, lost = METHODS[plan.base.method], list[str]()
    for stage_id, record in reversed(records.items()):
        if stage_id not in is_whole:
            is_whole[stage_id] = store.weights_are_whole(stage_id, record)
        if not is_whole[stage_id]:
            lost.append(stage_id)
        elif spec.last_state_only and not spec.needs_task_id:
            break
    return lost
