"""The loop that every Ray Train worker runs for as long as its group lives."""

import gc
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import ray
import ray.train
import ray.train.torch
import torch

from olora_ray.execution.ray import probe
from olora_ray.execution.ray.ray_internals import ControllerCallback
from olora_ray.plugins.loading import loaded
from olora_ray.plugins.source import PluginSource
from olora_ray.utils.errors import NodeError, StudyError


class RegisterController(ControllerCallback):
    """Tells the dispatcher of a group's controller, which must be killed to stop `fit()`."""

    def __init__(self, dispatcher: str, group: str) -> None:
        self._dispatcher, self._group = dispatcher, group

    def after_controller_start(self, train_run_context: Any) -> None:
        controller = ray.get_runtime_context().current_actor
        register_controller = ray.get_actor(self._dispatcher).register_controller
        run_id = train_run_context.run_id
        is_wanted = ray.get(register_controller.remote(self._group, run_id, controller))
        if not is_wanted:
            os._exit(0)


class _LoadedPlugins:
    """Keeps the plug-ins of the last job loaded, until a job needs others."""

    def __init__(self) -> None:
        self._plugins: tuple[PluginSource, ...] = ()
        self._scope = ExitStack()

    def require(self, plugins: tuple[PluginSource, ...]) -> None:
        if not set(plugins) <= set(self._plugins):
            self._scope.close()
            self._scope.enter_context(loaded(plugins))
            self._plugins = plugins


def serve(config: dict[str, Any]) -> None:
    """Take jobs from the dispatcher and do them, until it says to stop."""
    with _loading_libraries():  # Imported here, so that the driver need not load the engine.
        from olora_ray.backbone.team import Team
        from olora_ray.execution.cuda import is_hardware_fault
        from olora_ray.execution.worker import Worker, failure_of

    dispatcher = ray.get_actor(config["dispatcher"])
    name = config["name"]
    context = ray.train.get_context()
    team = Team(ray.train.torch.get_device(), context.get_world_rank(), context.get_world_size())
    torch.set_num_threads(config["threads"])
    if team.device.type == "cuda":  # DeepSpeed takes this for the index of its device.
        os.environ["LOCAL_RANK"] = str(team.device.index)
    if token := ray.get(dispatcher.hub_token.remote()):
        os.environ["HF_TOKEN"] = token
    threading.Thread(target=_exit_with, args=[dispatcher], daemon=True).start()
    # The worker reports before the all-reduce check too, since that may hang.
    member = probe.member_of(team)
    dispatcher.introduce.remote(name, team.rank, member)
    dispatcher.introduce.remote(name, team.rank, replace(member, sums_agree=probe.sums_agree(team)))
    worker = Worker(team, lambda rows: ray.get(dispatcher.examples.remote(rows)))
    plugins = _LoadedPlugins()
    while True:
        job = team.broadcast(ray.get(dispatcher.next_job.remote(name)) if team.rank == 0 else None)
        if job == "stop":
            return
        if job == "wait":
            continue
        try:
            plugins.require(job.plugins)
            result = worker.do(job)
        except Exception as error:
            if isinstance(error, NodeError) or is_hardware_fault(error):
                ray.get(dispatcher.blame_node.remote(name, f"on {member.host}, {error}"))
            elif isinstance(error, StudyError | OSError):  # Every group would fail alike.
                ray.get(dispatcher.abort.remote(str(error)))
            # A broken collective means that a peer died, and its job deserves another try.
            elif team.size == 1 or not _is_collective_failure(error):
                ray.get(dispatcher.finish.remote(name, failure_of(job, error)))
            raise  # Peers may be stuck and the device in any state: a new group takes over.
        if team.rank == 0:
            ray.get(dispatcher.finish.remote(name, result))


@contextmanager
def _loading_libraries() -> Iterator[None]:
    """Keep the garbage collector away from what imports create, which is never garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _is_collective_failure(error: Exception) -> bool:
    return isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower()


def _exit_with(dispatcher: Any) -> None:
    """Free the hardware when the study ends or its driver dies, even in the middle of a stage."""
    with suppress(ray.exceptions.RayError):
        ray.get(dispatcher.until_stopped.remote())
    time.sleep(3)  # An idle worker returns by itself meanwhile.
    os._exit(1)
