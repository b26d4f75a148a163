"""Every name that we take from Ray's private modules. Check each one when Ray is upgraded.

They are imported when first used, since Ray Train takes seconds and a dry run needs none of it.
"""

from pkgutil import resolve_name
from typing import Any

_TRAIN = "ray.train.v2._internal"
MODULES = {
    "AuthenticationTokenLoader": "ray._raylet",
    "_derive_autoscaling_config_from_ray_cr": "ray.autoscaler._private.kuberay.autoscaling_config",
    "KubernetesHttpApiClient": "ray.autoscaler._private.kuberay.node_provider",
    "ControllerCallback": f"{_TRAIN}.execution.callback",
    "DatasetsCallback": f"{_TRAIN}.callbacks.datasets",
    "Node": "ray._private.node",
    "RayParams": "ray._private.parameter",
    "NvidiaGPUAcceleratorManager": "ray._private.accelerators",
    "PlacementGroupCleanerCallback": f"{_TRAIN}.callbacks.placement_group_callback",
    "TrainAutoscalingCoordinatorClient": (
        f"{_TRAIN}.execution.scaling_policy.autoscaling_coordinator_client"
    ),
    "find_bootstrap_address": "ray._private.services",
    "find_gcs_addresses": "ray._private.services",
    "get_or_create_autoscaling_coordinator": (
        "ray.data._internal.cluster_autoscaler.default_autoscaling_coordinator"
    ),
    "get_default_system_temp_dir": "ray._common.utils",
    "get_num_cpus": "ray._private.utils",
    "get_system_memory": "ray._common.utils",
    "WorkerGroupStartupTimeoutError": f"{_TRAIN}.exceptions",
    "_TorchBackend": "ray.train.torch.config",
    "_set_torch_distributed_env_vars": "ray.train.torch.config",
    "_setup_torch_process_group": "ray.train.torch.config",
    "ray_constants": "ray._private",
}


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(name)
    return resolve_name(f"{MODULES[name]}:{name}")


def placement_groups_made_by(actor: Any) -> list[Any]:
    """List the placement groups that an actor has made and that still exist.

    Ray's public table of them does not say who made each.
    """
    from ray import PlacementGroupID
    from ray._private.state import state
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Row
    from ray.util.placement_group import PlacementGroup

    rows = map(Row.FromString, state._connect_and_get_accessor().get_placement_group_table())
    return [
        PlacementGroup(PlacementGroupID(row.placement_group_id))
        for row in rows
        if row.creator_actor_id == actor._actor_id.binary() and row.state != Row.REMOVED
    ]
