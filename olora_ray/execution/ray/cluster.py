"""The Ray that a command works on: a running cluster if there is one, else a private one."""

import logging
import os
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from olora_ray.execution.layout import GIVE_UP_SECONDS, PATIENCE_SECONDS, Layout, Node, lay_out
from olora_ray.execution.ray.growth import at_full_size
from olora_ray.execution.ray.private import own_cpus, private_ray
from olora_ray.execution.ray.ray_internals import (
    NvidiaGPUAcceleratorManager,
    find_bootstrap_address,
    find_gcs_addresses,
)
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError, StudyError

if TYPE_CHECKING:
    from olora_ray.execution.ray.pool import Pool

T = TypeVar("T")

log = logging.getLogger(__name__)


class Cluster:
    """A Ray cluster and our groups on it. Nothing starts until there is something to train."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._pool: Pool | None = None
        self._address = os.environ.get("RAY_ADDRESS")
        if (self._address or "").startswith(("http:", "https:")):
            raise InputError(
                f"RAY_ADDRESS is {self._address}, which is a dashboard's, and no cluster to join.\n"
                "Unset it. `ray job submit` reads that address from RAY_API_SERVER_ADDRESS."
            )
        # Under Slurm, a Ray on this machine may be another job's. `ray start` leaves its address
        # in a file, which stays behind if the head is killed.
        is_alone = not (self._address or os.environ.get("SLURM_JOB_ID"))
        if is_alone and (noted := find_bootstrap_address(None)) in find_gcs_addresses():
            self._address = noted
        self._is_private = self._address in (None, "local") and not ray.is_initialized()

    @cached_property
    def nodes(self) -> list[Node]:
        if self._is_private:
            visible = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
            gpus = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()
            return [Node(own_cpus(), gpus if visible is None else min(gpus, len(visible)))]
        self._connect()
        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return at_full_size([Node(int(has.get("CPU", 0)), int(has.get("GPU", 0))) for has in alive])

    @property
    def has_gpu(self) -> bool:
        return any(node.gpus for node in self.nodes)

    @cached_property
    def has_fast_bf16(self) -> bool:
        """Asked where workers run, since the head may be another kind of machine."""
        if self._is_private:
            return _fast_bf16(self.has_gpu)
        if not any(node.cpus for node in self.nodes):
            return False  # No answer would come. Laying out the groups says why.
        probe = ray.remote(num_cpus=0.01, num_gpus=0.01 * self.has_gpu, max_calls=1)(_fast_bf16)
        answer = probe.remote(self.has_gpu)
        unit, short_for = "GPU" if self.has_gpu else "CPU", 0
        while not ray.wait([answer], timeout=PATIENCE_SECONDS)[0]:
            short_for = 0 if ray.cluster_resources().get(unit) else short_for + PATIENCE_SECONDS
            if short_for >= GIVE_UP_SECONDS:
                raise StudyError(
                    f"no node with a {unit} has joined the cluster in {short_for // 60} minutes.\n"
                    "Check its quota and the autoscaler's log, then run the same command."
                )
            log.info("Waiting for a free node, to see if it has bf16. --set precision skips this.")
        return bool(ray.get(answer))

    def on_every_node(self, function: Callable[..., T], *arguments: Any) -> dict[str, T | None]:
        """What it returns on each running node that can train, or None if it does not."""
        if self._is_private:
            return {"this machine": function(*arguments)}
        self._connect()
        remote = ray.remote(num_cpus=0, max_calls=1)(function)
        answers = {
            f"{node['NodeManagerAddress']} ({node['NodeID'][:6]})": remote.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(*arguments)
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU")
        }
        found: dict[str, T | None] = dict.fromkeys(answers)
        for name, answer in answers.items():
            with suppress(ray.exceptions.RayError):
                found[name] = ray.get(answer, timeout=PATIENCE_SECONDS)
        return found

    def check_shared_storage(self, files: Files) -> None:
        """Refuse results that a running node cannot see, or where it has a folder of its own."""
        if self._is_private:
            return
        files.write(mark := f".{uuid.uuid4().hex}.probe", b"")
        try:
            for node, sees in self.on_every_node(_sees, files.location, mark).items():
                if sees is False:  # A node that gave no answer has gone, or its workers will check.
                    raise InputError(
                        f"--results: the node at {node} cannot see {files.location}.\n"
                        "Give a folder that all nodes share, or a bucket that all may use."
                    )
        finally:
            files.delete(mark)

    def layout(self, workers: int | None, groups: int | None, parallel: int) -> Layout:
        """That of the groups which are warm, unless another is asked for."""
        warm = self._pool.layout if self._pool else None
        if warm and workers in (None, warm.workers) and groups in (None, warm.groups):
            return warm
        return lay_out(self.nodes, workers, groups, parallel)

    def pool(self, layout: Layout) -> "Pool":
        from olora_ray.execution.ray.pool import Pool

        self._connect()
        if self._pool is None or self._pool.layout != layout:
            self.release()
            self._pool = Pool(layout)
        return self._pool

    def release(self) -> None:
        """Stop the groups."""
        if self._pool is not None:
            pool, self._pool = self._pool, None
            pool.close()

    def _connect(self) -> None:
        if ray.is_initialized():
            return
        if self._is_private:
            self._cleanup.enter_context(private_ray())
            return
        try:
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise StudyError(f"no Ray cluster answers at {self._address}: {error}") from None
        self._cleanup.callback(ray.shutdown)
        _stop_gently()  # Ray has just put in a handler of its own.


def _stop_gently() -> None:
    """`ray job stop`, `kill` and batch schedulers then act as Ctrl-C does."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)


_open: list[Cluster] = []


@contextmanager
def open_cluster() -> Iterator[Cluster]:
    """Commands that are called inside this share its Ray and its warm groups."""
    if _open:
        try:
            yield _open[0]
        except (StudyError, KeyboardInterrupt):  # The groups may be busy, or of no more use.
            _open[0].release()
            raise
        return
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            cleanup.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM) or 0)
        _stop_gently()
        _open.append(cluster := Cluster(cleanup))
        try:
            yield cluster
        finally:
            _open.clear()
            cluster.release()


def _sees(location: str, name: str) -> bool:
    try:
        return Files(location).exists(name)
    except (InputError, OSError):
        return False


def _fast_bf16(on_gpu: bool) -> bool:
    import torch

    from olora_ray.backbone.model import has_fast_bf16

    return has_fast_bf16(torch.device("cuda" if on_gpu else "cpu"))
