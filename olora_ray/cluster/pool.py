"""Ray Train groups that outlive trials.

Starting a `TorchTrainer` takes far longer than a stage does on a GPU. So each group's `fit()`
runs in a thread of the driver for the whole study, and its workers pull jobs from the dispatcher.
"""

import logging
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer

from olora_ray.cluster.dispatcher import Dispatcher
from olora_ray.cluster.group import RegisterController, serve
from olora_ray.cluster.hardware import ON_HEAD, PATIENCE_SECONDS, Layout
from olora_ray.cluster.ray_internals import (
    PlacementGroupCleanerCallback,
    TrainAutoscalingCoordinatorClient,
)
from olora_ray.recipe import Examples

_MAX_FAILED_STARTS = 5
_MOST_CALLS = 100_000  # Each queued job is a call, and must not keep the groups' calls out.
_CLOSING_SECONDS = 120  # A controller that is still starting cannot be ended until it registers.

log = logging.getLogger(__name__)


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """The cleaner is a detached actor that would stay on the head for good, one for each group.

        Ray removes a placement group without it, when the controller that made it ends.
        """
        callbacks = super()._create_default_callbacks()
        return [c for c in callbacks if not isinstance(c, PlacementGroupCleanerCallback)]


class Pool:
    """A dispatcher, and the groups that take their jobs from it."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.name = f"olora-ray-{uuid.uuid4().hex[:12]}"
        actor = ray.remote(num_cpus=0, resources=ON_HEAD)(Dispatcher)
        self.dispatcher = actor.options(name=self.name, max_concurrency=_MOST_CALLS).remote()
        self._provided: set[str] = set()
        self._closing = threading.Event()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._threads = [
            threading.Thread(target=self._keep_group, daemon=True) for _ in range(layout.groups)
        ]
        self._threads.append(threading.Thread(target=self._explain_waiting, daemon=True))
        for thread in self._threads:
            thread.start()

    def provide(self, examples: Mapping[str, Examples]) -> None:
        """Make rows available to the workers, through Ray."""
        if new := {key: rows for key, rows in examples.items() if key not in self._provided}:
            ray.get(self.dispatcher.provide.remote(new))
            self._provided |= new.keys()

    def close(self) -> None:
        self._closing.set()
        with suppress(ray.exceptions.RayError):
            # Workers end with their controller, also in the middle of a stage or before they start.
            for controller in ray.get(self.dispatcher.stop.remote()).values():
                ray.kill(controller)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        with suppress(ray.exceptions.RayError):
            # What a killed controller asked of the autoscaler would keep nodes up for 3 minutes.
            for run_id in ray.get(self.dispatcher.stop.remote()):
                TrainAutoscalingCoordinatorClient(f"train-{run_id}").cancel_resource_request()
        ray.kill(self.dispatcher)
        self._scratch.cleanup()

    def _explain_waiting(self) -> None:
        layout, groups, said = self.layout, self.layout.groups, 0
        unit, each = ("GPU", 1) if layout.on_gpu else ("CPU", layout.threads)
        needed = groups * layout.workers * each
        while not self._closing.wait(PATIENCE_SECONDS):
            with suppress(ray.exceptions.RayError):
                up = ray.get(self.dispatcher.groups_up.remote())
                if up < groups and (up == 0 or up != said):
                    has = int(ray.cluster_resources().get(unit, 0))
                    reason = f"The cluster has {has} of the {needed} {unit}s that they need."
                    if has >= needed:
                        reason = f"They are starting, or another job holds the {unit}s."
                    log.info("Waiting for workers: %d of %d groups are up. %s", up, groups, reason)
                said = up

    def _keep_group(self) -> None:
        failed_starts = 0
        while not self._closing.is_set():
            name = f"group-{uuid.uuid4().hex[:8]}"
            try:
                self._trainer(name).fit()
            except (TrainingFailedError, ray.exceptions.RayError) as error:
                if self._closing.is_set():
                    return
                cause = str(error).strip().splitlines()[-1]
                was_up = ray.get(self.dispatcher.group_died.remote(name, cause))
                failed_starts = 0 if was_up else failed_starts + 1
                if failed_starts == _MAX_FAILED_STARTS:
                    ray.get(self.dispatcher.abort.remote(f"workers do not start: {error}"))
                    return
                log.warning("A group was lost and is being replaced: %s", cause)

    def _trainer(self, name: str) -> TorchTrainer:
        layout = self.layout
        return _Trainer(
            serve,
            train_loop_config={"dispatcher": self.name, "name": name, "threads": layout.threads},
            torch_config=TorchConfig(backend="nccl" if layout.on_gpu else "gloo"),
            scaling_config=ScalingConfig(
                num_workers=layout.workers,
                use_gpu=layout.on_gpu,
                resources_per_worker={"CPU": layout.threads}
                | ({"GPU": 1} if layout.on_gpu else {}),
            ),
            run_config=RunConfig(
                name=name,
                storage_path=self._scratch.name,
                callbacks=[RegisterController(self.name)],
            ),
        )
