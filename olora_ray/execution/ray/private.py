"""A Ray of this machine alone, which listens on loopback and contacts no outside host."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import ray

from olora_ray.execution.ray.ray_internals import (
    AuthenticationTokenLoader,
    get_default_system_temp_dir,
    get_num_cpus,
    get_system_memory,
    ray_constants,
)
from olora_ray.utils.environment import environment
from olora_ray.utils.errors import StudyError

_TOKEN = secrets.token_hex(32)
_USABLE_SHARE = 0.95  # Above it, Ray's memory monitor kills workers.
_DRIVER_AND_RAY_BYTES = 2.5e9
_LONGEST_TEMPORARY_PATH = 30  # A socket's path may have 103 bytes on a Mac, and Ray adds about 70.
_RUN_HEAD = """
import sys
cpus, *sys.path = sys.argv[1:]
from olora_ray.execution.ray.private_head import serve
serve(int(cpus))
"""


def own_cpus() -> int:
    """Count the CPUs that this process may use. Ray ignores Slurm's and `taskset`'s limits."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    limits = get_num_cpus(), allowed and len(allowed), os.environ.get("SLURM_CPUS_ON_NODE")
    return min(int(limit) for limit in limits if limit)


def own_memory() -> float:
    """Return the bytes of this machine or container that are left for workers."""
    return max(_USABLE_SHARE * float(get_system_memory()) - _DRIVER_AND_RAY_BYTES, 0)


class PrivateRay:
    """A Ray that starts in the background, and that `cleanup` stops at any point of its life."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._settings = {
            "RAY_USAGE_STATS_ENABLED": "0",
            # Binds to 127.0.0.1 instead of looking up the route to a public DNS server.
            ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
            "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # Nothing drains this node.
            "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
            "RAY_TMPDIR": str(cleanup.enter_context(_room_for_sockets())),
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "NCCL_SOCKET_IFNAME": "lo",
        }
        self._errors = cleanup.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        head = subprocess.Popen(
            [sys.executable, "-c", _RUN_HEAD, str(own_cpus()), *sys.path],
            env=os.environ | self._settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            start_new_session=True,
        )
        self._head = cleanup.enter_context(head)
        cleanup.callback(self._kill)

    def join(self) -> None:
        """Wait until Ray is up, and make this process its driver."""
        assert self._head.stdout
        if not (address := self._head.stdout.readline().strip()):
            self._errors.seek(0)
            raise StudyError(
                f"Ray did not start. `--local` trains without it.\n{self._errors.read().strip()}"
            )
        self._cleanup.enter_context(environment(self._settings))
        self._cleanup.enter_context(_as_driver(address))

    def _kill(self) -> None:
        # A Mac refuses to signal a group whose processes have all ended.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._head.pid, signal.SIGKILL)


@contextmanager
def _as_driver(address: str) -> Iterator[None]:
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Ray's handler would answer SIGTERM with a crash report.
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
    # Ray keeps the first token that a process has seen, which may be another cluster's.
    AuthenticationTokenLoader.instance().reset_cache()
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        yield
    finally:
        ray.shutdown()
        AuthenticationTokenLoader.instance().reset_cache()
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextmanager
def _room_for_sockets() -> Iterator[Path]:
    """Yield Ray's temporary folder, or a short link to it if its path is as long as Slurm's."""
    folder = Path(get_default_system_temp_dir()).absolute()
    if len(bytes(folder)) <= _LONGEST_TEMPORARY_PATH:
        yield folder
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        (link := Path(short, "link")).symlink_to(folder)
        yield link
