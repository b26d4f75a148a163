"""What a stage's record says of the workers that trained it."""

from dataclasses import asdict
from functools import cache
from typing import Any

import torch

from olora_ray.backbone.cpu import cpu_capabilities
from olora_ray.backbone.team import Team
from olora_ray.settings.declarations import Execution
from olora_ray.store.tables import WORKER_LIBRARIES
from olora_ray.utils.versions import library_versions


def trained_with(team: Team, execution: Execution) -> dict[str, Any]:
    """Describe a team and how it stepped, by the columns of the tables. All workers call this."""
    own = {"processor": processor_name(team.device), **library_versions(WORKER_LIBRARIES)}
    workers = team.gather(own)
    return {
        **{name: _joined([worker[name] for worker in workers]) for name in own},
        **asdict(execution),
        "tf32": execution.tf32 and team.device.type == "cuda",
        "device": team.device.type,
        "workers": team.size,
    }


@cache
def processor_name(device: torch.device) -> str | None:
    """Return a name such as "AMD EPYC 7763" or "NVIDIA A10G", or None if the system has none."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return cpu_capabilities().get("cpu_name") or None


def _joined(values: list[str | None]) -> str | None:
    """Name each kind once, since the workers of a group may be on unlike nodes."""
    return " + ".join(sorted(set(filter(None, values)))) or None
