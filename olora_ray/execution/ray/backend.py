"""The default back end: a running Ray cluster if there is one, and otherwise a private Ray."""

import logging
import os
import signal
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from olora_ray.domain.examples import Examples
from olora_ray.execution.backend import Backend, BatchQueue
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Demand, Layout, Node, lay_out, workers_in_memory
from olora_ray.execution.ray.growth import at_full_size, node_with
from olora_ray.execution.ray.placement import GIVE_UP_SECONDS, PATIENCE_SECONDS
from olora_ray.execution.ray.private import PrivateRay, own_cpus, own_memory
from olora_ray.execution.ray.ray_internals import (
    NvidiaGPUAcceleratorManager,
    find_bootstrap_address,
    find_gcs_addresses,
)
from olora_ray.runs.planner import Planner
from olora_ray.store.files import Files
from olora_ray.store.stages import Job, StageResult
from olora_ray.utils.environment import log_levels
from olora_ray.utils.errors import InputError, StudyError

if TYPE_CHECKING:
    from olora_ray.execution.ray.pool import Pool

T = TypeVar("T")

log = logging.getLogger(__name__)


class RayBackend(Backend):
    """A Ray cluster, and our pool of groups on it."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._pool: Pool | None = None
        self._starting: PrivateRay | None = None
        self._address = os.environ.get("RAY_ADDRESS")
        if (self._address or "").startswith(("http:", "https:")):
            raise InputError(
                f"RAY_ADDRESS is {self._address}, which is a dashboard's, and no cluster to join.\n"
                "Unset it. `ray job submit` reads that address from RAY_API_SERVER_ADDRESS."
            )
        # Join a Ray that `ray start` has started here, unless Slurm is in use: then it may be
        # another job's. Its address file outlives a killed head, so the head must be running too.
        if not (self._address or os.environ.get("SLURM_JOB_ID")):
            noted = find_bootstrap_address(None)
            if noted in find_gcs_addresses():
                self._address = noted
        self._is_private = self._address in (None, "local") and not ray.is_initialized()

    def warm_up(self) -> None:
        """Start a private Ray. A cluster is left alone, since its nodes cost money."""
        if self._is_private and self._starting is None and not ray.is_initialized():
            self._starting = PrivateRay(self._cleanup)

    @cached_property
    def nodes(self) -> list[Node]:
        if self._is_private:
            visible = NvidiaGPUAcceleratorManager.get_current_process_visible_accelerator_ids()
            gpus = NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()
            if visible is not None:
                gpus = min(gpus, len(visible))
            return [Node(own_cpus(), gpus, own_memory())]
        self._connect()
        alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        return at_full_size(list(map(node_with, alive)))

    @cached_property
    def has_fast_bf16(self) -> bool:
        """Whether bf16 is fast on a worker's node. The head may be another kind of machine.

        Raises `StudyError` if that node's torch cannot use its GPU.
        """
        if self._is_private:
            return _fast_bf16(self.has_gpu)
        if not any(node.cpus for node in self.nodes):
            return False  # No node could answer. `lay_out` will refuse this cluster.
        gpus = 0.01 if self.has_gpu else 0
        probe = ray.remote(num_cpus=0.01, num_gpus=gpus, max_calls=1)(_fast_bf16)
        answer = probe.remote(self.has_gpu)
        unit = "GPU" if self.has_gpu else "CPU"
        short_for = 0  # The seconds for which the cluster has had no such processor.
        while not ray.wait([answer], timeout=PATIENCE_SECONDS)[0]:
            short_for = 0 if ray.cluster_resources().get(unit) else short_for + PATIENCE_SECONDS
            if short_for >= GIVE_UP_SECONDS:
                raise StudyError(
                    f"no node with a {unit} has joined the cluster in {short_for // 60} minutes.\n"
                    "Check its quota and the autoscaler's log, then run the same command."
                )
            log.info("Waiting for a free node, to see if it has bf16. --set precision skips this.")
        try:
            return bool(ray.get(answer))
        except ray.exceptions.RayTaskError as error:
            raise StudyError(str(error.cause)) from None

    def on_every_node(self, function: Callable[..., T], *arguments: Any) -> dict[str, T | None]:
        """Call a function on each running node that can train. A node that fails gives None."""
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

    def check_writable(self, files: Files) -> None:
        if not self._is_private:
            files.delete(_leave_mark(files))

    def check_store(self, files: Files) -> None:
        """Have every node look for a new file, since it may have its own folder at that path."""
        if self._is_private:
            return
        mark = _leave_mark(files)
        try:
            for node, sees in self.on_every_node(_sees, files.location, mark).items():
                if sees is False:  # A node that gave no answer has gone, or its workers will check.
                    raise InputError(
                        f"--results: the node at {node} cannot see {files.location}.\n"
                        "Give a folder that all nodes share, or a bucket that all may use."
                    )
        finally:
            files.delete(mark)

    def layout(self, demand: Demand) -> Layout:
        """Keep the groups that are warm, unless others are asked for or memory is too short."""
        if self._pool is None:
            return lay_out(self.nodes, demand)
        warm = self._pool.layout
        has_workers = demand.workers in (None, warm.workers)
        has_groups = demand.groups in (None, warm.groups)
        fits = warm.groups * warm.workers <= workers_in_memory(self.nodes, demand.worker_memory)
        return warm if has_workers and has_groups and fits else lay_out(self.nodes, demand)

    def open_queue(self, layout: Layout, planner: Planner, folder: StudyFolder) -> BatchQueue:
        from olora_ray.execution.ray.batch_queue import RayQueue

        return RayQueue(self, self.pool(layout), planner, folder)

    def do_job(self, job: Job, rows: Mapping[str, Examples], layout: Layout) -> StageResult:
        pool = self.pool(layout)
        pool.provide(rows)
        try:
            results: list[StageResult] = ray.get(pool.dispatcher.run.remote([job], 0))
        except ray.exceptions.RayError as error:
            raise StudyError(str(getattr(error, "cause", error))) from None
        return results[0]

    def pool(self, layout: Layout) -> "Pool":
        """Return the warm groups if they have this layout, and otherwise start new ones."""
        from olora_ray.execution.ray.pool import Pool

        self._connect()
        if self._pool is None or self._pool.layout != layout:
            self.release()
            self._pool = Pool(layout, is_private=self._is_private)
        return self._pool

    def release(self) -> None:
        if self._pool is not None:
            pool, self._pool = self._pool, None
            pool.close()

    def _connect(self) -> None:
        if ray.is_initialized():
            return
        self._cleanup.enter_context(log_levels({"ray": logging.ERROR}))  # `ray.init` sets it.
        self.warm_up()
        if self._starting:
            starting, self._starting = self._starting, None  # After a failure, start anew.
            starting.join()
        else:
            self._join_cluster()
        if threading.current_thread() is threading.main_thread():
            # `ray.init` has replaced our handler with its own.
            signal.signal(signal.SIGTERM, signal.default_int_handler)

    def _join_cluster(self) -> None:
        try:
            ray.init(self._address, log_to_driver=False, logging_level=logging.ERROR)
        except ConnectionError as error:
            raise StudyError(f"no Ray cluster answers at {self._address}: {error}") from None
        self._cleanup.callback(ray.shutdown)


def _leave_mark(files: Files) -> str:
    """Write an empty file that no store has yet, and return its name."""
    mark = f".{uuid.uuid4().hex}.probe"
    try:
        files.write(mark, b"")
    except OSError as error:
        raise files.unwritable(error) from None
    return mark


def _sees(location: str, name: str) -> bool:
    try:
        return Files(location).exists(name)
    except (InputError, OSError):
        return False


def _fast_bf16(on_gpu: bool) -> bool:
    import torch

    from olora_ray.backbone.model import has_fast_bf16
    from olora_ray.execution.cuda import check_driver

    if on_gpu:
        check_driver()
    return has_fast_bf16(torch.device("cuda" if on_gpu else "cpu"))
