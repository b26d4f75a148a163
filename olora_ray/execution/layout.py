"""What a cluster has, and how groups of workers are laid on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from olora_ray.utils.errors import InputError
from olora_ray.utils.text import counted

# One core for each worker gets the most work done, but every worker holds a copy of the model.
# So a cluster with more cores than this gives each worker two.
_FEW_CORES = 4
_MOST_WORKERS = 4
"""The default limit for a group. With more, a step of 64 rows only waits for kernel launches."""


@dataclass(frozen=True)
class Node:
    """The processors and memory of one machine."""

    cpus: int
    gpus: int = 0
    memory: float | None = field(default=None, compare=False)
    """The bytes that workers may use. None where the cluster does not say."""


@dataclass(frozen=True)
class Demand:
    """What a command asks of the hardware. The layout fills in what is None."""

    workers: int | None = None
    groups: int | None = None
    parallel: int = 1
    """How many runs the command can offer at once."""
    worker_memory: float = 0
    """The bytes of main memory that one worker needs."""


@dataclass(frozen=True)
class Layout:
    """How many groups there are, and what each is made of."""

    groups: int
    workers: int
    """The number of workers in each group."""
    threads: int
    """The number of threads of each worker."""
    on_gpu: bool
    is_local: bool = False
    """Whether the one worker is the calling process itself."""
    keeps_groups_whole: bool = field(default=False, compare=False)
    """Whether each group of GPUs can lie on a single node, and so has to."""

    def __str__(self) -> str:
        each = "a GPU" if self.on_gpu else counted(self.threads, "core")
        if self.is_local:
            return f"this process, with {each}"
        workers = counted(self.workers, "worker")
        return f"{counted(self.groups, 'group')} of {workers} with {each} each"


def lay_out(nodes: Sequence[Node], demand: Demand) -> Layout:
    """Choose the numbers of groups, workers and threads that the user left open.

    Separate groups never wait for each other, so they come first, up to the runs that the command
    can offer at once and the workers that the memory holds. GPUs that are left over make the
    groups larger, as long as each fits on one node: between nodes, a step waits for the network.
    """
    on_gpu = any(node.gpus for node in nodes)
    slots = sum(_slots(node, on_gpu) for node in nodes)
    in_memory = workers_in_memory(nodes, demand.worker_memory)
    workers, groups = demand.workers, demand.groups
    if groups is None:
        slots_a_worker = 1 if on_gpu or slots <= _FEW_CORES else 2
        fitting = min(slots // slots_a_worker, in_memory) // (workers or 1)
        groups = max(min(fitting, demand.parallel), 1)
    if workers is None:
        room = [workers_in_memory([node], demand.worker_memory) for node in nodes if node.gpus]
        sizes = range(1, _MOST_WORKERS + 1)
        workers = max((size for size in sizes if _whole_groups(room, size) >= groups), default=1)
    if groups * workers > slots:
        unit = "GPU" if on_gpu else "CPU"
        raise InputError(
            f"--groups {groups} with --workers {workers} needs {counted(groups * workers, unit)}, "
            f"but the cluster can have at most {slots}."
        )
    if on_gpu:
        whole = _whole_groups([_slots(node, on_gpu) for node in nodes], workers)
        return Layout(groups, workers, 1, on_gpu, keeps_groups_whole=whole >= groups)
    threads = max(
        count
        for count in range(1, max(node.cpus for node in nodes) + 1)
        if sum(node.cpus // count for node in nodes) >= groups * workers
    )
    return Layout(groups, workers, threads, on_gpu)


def workers_in_memory(nodes: Sequence[Node], worker_memory: float) -> int:
    """Count the workers for which the nodes have both a processor and the memory."""
    on_gpu = any(node.gpus for node in nodes)

    def fitting(node: Node) -> int:
        if node.memory is None or not worker_memory:
            return _slots(node, on_gpu)
        return min(_slots(node, on_gpu), int(node.memory // worker_memory))

    return sum(map(fitting, nodes))


def _whole_groups(room: Sequence[int], workers: int) -> int:
    """Count the groups that fit on nodes with room for so many workers each, if none is split."""
    return sum(own // workers for own in room)


def _slots(node: Node, on_gpu: bool) -> int:
    """Count the workers that a node has processors for. One with a GPU needs a CPU too."""
    return min(node.gpus, node.cpus) if on_gpu else node.cpus
