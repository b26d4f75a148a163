"""Where each stage is a whole model, few are kept on disk.

Records and answers stay, so such a stage still counts as done. It is trained again only if
something new is built on it.
"""

from collections.abc import Collection

from olora_ray.runs.cursor import RunPlan
from olora_ray.runs.run import RunResult
from olora_ray.store.stages import StageStore


def drop_intermediate_weights(
    store: StageStore,
    plan: RunPlan,
    outcome: RunResult,
    wanted: Collection[str],
    own: Collection[str],
) -> None:
    """Delete the weights on the way to a run's last model, and that too if the run was pruned.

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
