"""A Ray of this machine alone, which listens on loopback and contacts no outside host."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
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

_TOKEN = secrets.token_hex(32)
_USABLE_SHARE = 0.95  # Above it, Ray's memory monitor kills workers.
_DRIVER_AND_RAY_BYTES = 2.5e9
_LONGEST_TEMPORARY_PATH = 30  # A socket's path may have 103 bytes on a Mac, and Ray adds about 70.


def own_cpus() -> int:
    """Count the CPUs that this process may use. Ray ignores Slurm's and `taskset`'s limits."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    limits = get_num_cpus(), allowed and len(allowed), os.environ.get("SLURM_CPUS_ON_NODE")
    return min(int(limit) for limit in limits if limit)


def own_memory() -> float:
    """Return the bytes of this machine or container that are left for workers."""
    return max(_USABLE_SHARE * float(get_system_memory()) - _DRIVER_AND_RAY_BYTES, 0)


@contextmanager
def private_ray() -> Iterator[None]:
    """Run a Ray on loopback for the length of this block, and restore the environment after it."""
    settings = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        # Binds to 127.0.0.1 instead of looking up the route to a public DNS server.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # Nothing drains this node.
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }
    was_enabled = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    # Ray's handler would answer SIGTERM with a crash report, and leave Ray's agents running.
    ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER = True
    with tempfile.TemporaryDirectory() as home, environment(settings), _room_for_sockets():
        # Even with statistics off, Ray asks the clouds' metadata addresses who its host is, unless
        # it finds this file at home. Its daemons get a home that has it; workers keep the user's.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        workers = {"env_vars": {"HOME": str(Path.home())}}
        # Linux kills Ray's daemons when the thread that started them ends, as the caller's may.
        parent = ThreadPoolExecutor(1)
        try:
            # Ray keeps the first token that a process has seen, which may be another cluster's.
            AuthenticationTokenLoader.instance().reset_cache()
            with environment({"HOME": home, "PYTHONUSERBASE": site.getuserbase()}):
                parent.submit(
                    ray.init,
                    "local",
                    num_cpus=own_cpus(),
                    include_dashboard=False,
                    runtime_env=workers,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                ).result()
            yield
        finally:
            parent.submit(ray.shutdown).result()
            parent.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()
            ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextmanager
def _room_for_sockets() -> Iterator[None]:
    """Give Ray a short link to its temporary folder, if that has a path as long as Slurm's."""
    folder = Path(get_default_system_temp_dir()).absolute()
    if len(bytes(folder)) <= _LONGEST_TEMPORARY_PATH:
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        (link := Path(short, "link")).symlink_to(folder)
        with environment({"RAY_TMPDIR": str(link)}):
            yield
