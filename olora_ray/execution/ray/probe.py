"""What nodes and workers say of themselves, for `doctor`."""

import platform
import socket
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING

from olora_ray import __version__

if TYPE_CHECKING:
    from olora_ray.backbone.team import Team

_PACKAGES = "ray", "torch", "transformers", "peft", "deepspeed", "pyarrow", "numpy"


@dataclass(frozen=True)
class Member:
    """A worker that has started."""

    host: str
    device: str
    sums_agree: bool | None = None
    """Whether the group's all-reduce check came out right. None until it has ended."""


def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that must match on every node."""

    def version(name: str) -> str:
        found = next(iter(metadata.distributions(name=name)), None)
        # A head with no GPU may have another build of the same release.
        return found.version.partition("+")[0] if found else "missing"

    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python, "olora-ray": __version__} | {n: version(n) for n in _PACKAGES}


def member_of(team: "Team") -> Member:
    """Describe the calling worker."""
    import torch

    device = "CPU"
    if team.device.type == "cuda":
        card = torch.cuda.get_device_properties(team.device)
        device = f"{card.name} with {card.total_memory / 2**30:.0f} GiB"
    return Member(socket.gethostname(), device)


def sums_agree(team: "Team") -> bool:
    """Sum a tensor over the group with an all-reduce, and say whether the result is right."""
    import torch

    total = team.sum(torch.full((2**16,), team.rank + 1.0, device=team.device))
    return bool((total == team.size * (team.size + 1) / 2).all())
