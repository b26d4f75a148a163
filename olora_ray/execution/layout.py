"""What a cluster has, and how groups of workers are laid on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from olora_ray.utils.errors import InputError
from olora_ray.utils.text import counted

ON_HEAD = {"node:__internal_head__": 0.001}
"""Keeps an actor off the nodes that may be taken away, and holds no CPU."""

PATIENCE_SECONDS = 30
"""How long a command waits for hardware before it says so, and says so again."""
GIVE_UP_SECONDS = 3600
"""How long it waits for nodes that the cluster does not have."""

# Groups of one core do the most work, but each holds a model. So a larger machine gives them two.
_FEW_CORES = 4
_MOST_WORKERS = 4
"""By default. With more, a step of 64 rows waits for kernel launches, and the GPUs only bill."""


@dataclass(frozen=True)
class Node:
    """The processors of one machine."""

    cpus: int
    gpus: int = 0


@dataclass(frozen=True)
class Layout:
    """How many groups there are, and what each is made of."""

    groups: int
    workers: int
    """In each group."""
    threads: int
    """For each worker."""
    on_gpu: bool

    def __str__(self) -> str:
        each = "a GPU" if self.on_gpu else counted(self.threads, "core")
        workers = counted(self.workers, "worker")
        return f"{counted(self.groups, 'group')} of {workers} with {each} each"


def lay_out(
    nodes: Sequence[Node], workers: int | None, groups: int | None, parallel: int
) -> Layout:
    """Fill in what the user left open.

    Separate groups never wait for each other, so they come first, up to the `parallel` runs that
    the study can offer at once. GPUs that are left over make the groups larger, up to a point.
    """
    on_gpu = any(node.gpus for node in nodes)
    slots = sum(min(node.gpus, node.cpus) if on_gpu else node.cpus for node in nodes)
    if groups is None:
        fitting = slots // ((workers or 1) * (1 if on_gpu or slots <= _FEW_CORES else 2))
        groups = max(min(fitting, parallel), 1)
    if workers is None:
        workers = min(max(slots // groups, 1), _MOST_WORKERS) if on_gpu else 1
    if groups * workers > slots:
        unit = "GPU" if on_gpu else "CPU"
        raise InputError(
            f"--groups {groups} with --workers {workers} needs {counted(groups * workers, unit)}, "
            f"but the cluster can have at most {slots}."
        )
    if on_gpu:
        return Layout(groups, workers, 1, on_gpu)
    threads = max(
        count
        for count in range(1, max(node.cpus for node in nodes) + 1)
        if sum(node.cpus // count for node in nodes) >= groups * workers
    )
    return Layout(groups, workers, threads, on_gpu)
