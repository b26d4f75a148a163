"""Ray Train groups that outlive trials.

Starting a `TorchTrainer` takes far longer than a stage does on a GPU. So each group's `fit()`
runs in a thread of the driver for the whole study, and its workers pull jobs from the dispatcher.
"""

import logging
import os
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.v2.api.exceptions import PreemptionError

from olora_ray.domain.examples import Examples
from olora_ray.execution.layout import Layout
from olora_ray.execution.ray.dispatcher import Dispatcher
from olora_ray.execution.ray.group import RegisterController, serve
from olora_ray.execution.ray.placement import ON_HEAD, PATIENCE_SECONDS
from olora_ray.execution.ray.probe import Member
from olora_ray.execution.ray.ray_internals import (
    DatasetsCallback,
    PlacementGroupCleanerCallback,
    TrainAutoscalingCoordinatorClient,
    WorkerGroupStartupTimeoutError,
    get_or_create_autoscaling_coordinator,
    placement_groups_made_by,
)
from olora_ray.execution.ray.rendezvous import FileRendezvous
from olora_ray.execution.ray.watchdog import Watchdog
from olora_ray.utils.errors import StudyError

_MAX_FAILED_STARTS = 3
_WAIT_POLICY = os.environ.get("OMP_WAIT_POLICY", "PASSIVE")
_MOST_CALLS = 100_000  # Each queued job is a call, and must not keep the groups' calls out.
_CLOSING_SECONDS = 120  # A controller that is still starting cannot be ended until it registers.

log = logging.getLogger(__name__)


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Leave out two of Ray Train's callbacks.

        The placement-group cleaner is a detached actor that would stay on the head for good, one
        for each group. `Pool._free` does its work instead. The callback for Ray Data starts a
        process that we do not use.
        """
        unwanted = PlacementGroupCleanerCallback, DatasetsCallback
        return [c for c in super()._create_default_callbacks() if not isinstance(c, unwanted)]


class Pool:
    """A dispatcher, and the groups that take their jobs from it."""

    def __init__(self, layout: Layout, *, is_private: bool = False) -> None:
        self.layout, self._is_private = layout, is_private
        self.name = f"olora-ray-{uuid.uuid4().hex[:12]}"
        actor = ray.remote(num_cpus=0, resources=ON_HEAD)(Dispatcher)
        named = actor.options(name=self.name, max_concurrency=_MOST_CALLS)
        self.dispatcher = named.remote(os.environ.get("HF_TOKEN"))
        get_or_create_autoscaling_coordinator()  # Or a controller would have to wait for it.
        self._provided: set[str] = set()
        self._closing = threading.Event()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._threads = [
            threading.Thread(target=self._keep_group, daemon=True) for _ in range(layout.groups)
        ]
        self._threads.append(threading.Thread(target=self._watch, daemon=True))
        for thread in self._threads:
            thread.start()

    def provide(self, examples: Mapping[str, Examples]) -> None:
        """Make rows available to the workers, through Ray."""
        if new := {key: rows for key, rows in examples.items() if key not in self._provided}:
            ray.get(self.dispatcher.provide.remote(new))
            self._provided |= new.keys()

    def members(self, patience: float) -> tuple[list[Member], str | None]:
        """Wait up to `patience` seconds for a group's all-reduce check.

        Returns the group's workers, and any error that keeps groups from starting.
        """
        for second in count(1):
            members, error = ray.get(self.dispatcher.members.remote())
            summed = sum(member.sums_agree is not None for member in members)
            if error or summed == self.layout.workers or second > patience:
                break
            if second % PATIENCE_SECONDS == 0:
                log.info("Waiting for workers: %d of %d are up.", len(members), self.layout.workers)
            time.sleep(1)
        return members, error

    def close(self) -> None:
        """Stop every group and the dispatcher, and free their hardware."""
        self._closing.set()
        with suppress(ray.exceptions.RayError):
            for group in ray.get(self.dispatcher.stop.remote()):
                self._free(group)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        with suppress(ray.exceptions.RayError):  # Controllers that were still starting.
            for group in ray.get(self.dispatcher.stop.remote()):
                self._free(group)
        ray.kill(self.dispatcher)
        self._scratch.cleanup()

    def _free(self, group: str) -> None:
        """End a group at any point of its life, and free the hardware that it held."""
        if started := ray.get(self.dispatcher.controller_of.remote(group)):
            run_id, controller = started
            ray.kill(controller)
            for reserved in placement_groups_made_by(controller):
                ray.util.remove_placement_group(reserved)
            # The group's request to the autoscaler would keep nodes up for 3 minutes.
            TrainAutoscalingCoordinatorClient(f"train-{run_id}").cancel_resource_request()

    def _watch(self) -> None:
        watchdog = Watchdog(self.layout)
        while not self._closing.wait(PATIENCE_SECONDS):
            with suppress(ray.exceptions.RayError):
                status = ray.get(self.dispatcher.status.remote())
                try:
                    if line := watchdog.look(status, ray.cluster_resources(), time.monotonic()):
                        log.info("%s", line)
                except StudyError as error:
                    ray.get(self.dispatcher.abort.remote(str(error)))
                    return

    def _keep_group(self) -> None:
        """Run one group for as long as the pool lives, and replace it whenever it dies."""
        failed_starts = 0
        try:
            while not self._closing.is_set():
                name = f"group-{uuid.uuid4().hex[:8]}"
                try:
                    self._trainer(name).fit()
                except (TrainingFailedError, ray.exceptions.RayError) as error:
                    if self._closing.is_set():
                        return
                    was_up = self._replace(name, error)
                    if was_up:
                        failed_starts = 0
                    elif _is_own_fault(error):
                        failed_starts += 1
                    if failed_starts == _MAX_FAILED_STARTS:
                        raise StudyError(f"workers do not start: {error}") from None
        except Exception as error:  # With this thread gone, the study would wait for ever.
            if not self._closing.is_set():
                self.dispatcher.abort.remote(str(error))

    def _replace(self, group: str, error: Exception) -> bool:
        """Pass on a dead group's job, and free its hardware. Returns whether it had been up."""
        preempted = _is_preemption(error)
        cause = "its node was preempted" if preempted else str(error).strip().splitlines()[-1]
        was_up = ray.get(self.dispatcher.group_died.remote(group, cause, preempted=preempted))
        self._free(group)
        if was_up or _is_own_fault(error):
            log.warning("A group was lost and is being replaced: %s", cause)
        return bool(was_up)

    def _torch_config(self) -> TorchConfig:
        backend = "nccl" if self.layout.on_gpu else "gloo"
        if self._is_private:
            return FileRendezvous(backend=backend, folder=self._scratch.name)
        return TorchConfig(backend=backend)

    def _trainer(self, name: str) -> TorchTrainer:
        layout = self.layout
        return _Trainer(
            serve,
            train_loop_config={"dispatcher": self.name, "name": name, "threads": layout.threads},
            torch_config=self._torch_config(),
            scaling_config=ScalingConfig(
                num_workers=layout.workers,
                use_gpu=layout.on_gpu,
                resources_per_worker={"CPU": layout.threads}
                | ({"GPU": 1} if layout.on_gpu else {}),
                placement_strategy="STRICT_PACK" if layout.keeps_groups_whole else "PACK",
            ),
            run_config=RunConfig(
                name=name,
                storage_path=self._scratch.name,
                callbacks=[RegisterController(self.name, name)],
                # Threads that wait by spinning take the cores from whoever else is on them.
                worker_runtime_env={"env_vars": {"OMP_WAIT_POLICY": _WAIT_POLICY}},
                # Ray would restart a group under its old name, and retry a start without end.
                failure_config=FailureConfig(max_preemption_failures=0, controller_failure_limit=1),
            ),
        )


def _is_preemption(error: Exception) -> bool:
    failures = getattr(error, "worker_failures", {}).values()
    causes = [getattr(failure, "health_check_failure", failure) for failure in failures]
    return isinstance(error, PreemptionError) or any(getattr(c, "preempted", False) for c in causes)


def _is_own_fault(error: Exception) -> bool:
    """Say whether a group failed for another reason than a lack or a loss of hardware."""
    cause = getattr(error, "controller_failure", None)
    return not (isinstance(cause, WorkerGroupStartupTimeoutError) or _is_preemption(error))
