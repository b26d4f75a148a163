"""The nodes that an autoscaler may add. Ray cannot tell, so the autoscaler's settings are read."""

import logging
import os
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from olora_ray.execution.layout import Node
from olora_ray.execution.ray import ray_internals
from olora_ray.utils.yaml_files import read_mapping

_MOST_NODES = 10_000  # KubeRay writes "no limit" as 2³¹ − 1.

log = logging.getLogger(__name__)


def node_with(resources: Mapping[str, float]) -> Node:
    """Describe a node by its Ray resources."""
    cpus, gpus = (int(resources.get(name, 0)) for name in ("CPU", "GPU"))
    if not resources.get("memory"):
        return Node(cpus, gpus)
    # Ray sets a third aside for its object store, which holds only our rows and stays empty.
    return Node(cpus, gpus, resources["memory"] + resources.get("object_store_memory", 0))


def at_full_size(alive: list[Node]) -> list[Node]:
    """Return the nodes that the cluster can grow to. It must be called on the head."""
    return max(alive, largest_cluster(_autoscaling_config()), key=_size)


def largest_cluster(config: dict[str, Any]) -> list[Node]:
    """List the head and the most workers that a launcher's settings allow, GPU nodes first."""
    head, workers = [], []
    for name, kind in config.get("available_node_types", {}).items():
        node = node_with(kind.get("resources", {}))
        if name == config.get("head_node_type"):
            head.append(node)
        workers += [node] * min(kind.get("max_workers", config["max_workers"]), _MOST_NODES)
    workers.sort(key=lambda node: _size([node]), reverse=True)
    return head + workers[: config.get("max_workers")]


def _size(nodes: list[Node]) -> tuple[int, int]:
    return sum(node.gpus for node in nodes), sum(node.cpus for node in nodes)


def _autoscaling_config() -> dict[str, Any]:
    name, namespace = (os.environ.get(f"RAY_CLUSTER_{key}") for key in ("NAME", "NAMESPACE"))
    if name and namespace:
        try:  # Ray's own reader would answer a refusal with 20 seconds of tracebacks.
            cluster = ray_internals.KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
            return dict(ray_internals._derive_autoscaling_config_from_ray_cr(cluster))
        except OSError as error:
            # KubeRay lets the head read its RayCluster only if that has autoscaling.
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status != HTTPStatus.FORBIDDEN:
                log.warning("warning: RayCluster %s cannot be read: %s", name, error)
            log.info("Only the pods that are running count toward the cluster's size.")
            return {}
    path = Path.home() / "ray_bootstrap_config.yaml"  # `ray up` leaves its settings here.
    return read_mapping(path) if path.is_file() else {}
