"""A Ray cluster and an S3 server on this machine, whose processes can be killed."""

import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar
from unittest.mock import patch

import psutil

T = TypeVar("T")

RAY = (sys.executable, "-m", "ray.scripts.scripts")
_S3_KEYS = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}

# `ray start --address` would look up the route to a public DNS server, so a node is started the
# way that `ray.cluster_utils` does it.
NODE = """
import os, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
params = RayParams(
    gcs_address=os.environ["RAY_ADDRESS"], node_ip_address="127.0.0.1",
    num_cpus=int(sys.argv[1]), num_gpus=int(sys.argv[2]), object_store_memory=100_000_000,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0,
)
node = Node(params, head=False)
print("started", node.node_id, flush=True)
signal.pause()
"""

_HELD = """
import json, ray
ray.init(logging_level="ERROR")
free, total = ray.available_resources(), ray.cluster_resources()
used = {name: amount - free.get(name, 0) for name, amount in total.items()}
held = [name for name in ("CPU", "GPU", "memory") if used.get(name, 0) > 1e-6]
singletons = "train_v2", "_ray", "AutoscalingCoordinator"  # Ray keeps one of each for all jobs.
actors = [a for a in ray._private.state.actors().values() if a["State"] != "DEAD"]
held += [a["ActorClassName"] for a in actors if not a["Name"].startswith(singletons)]
groups = ray.util.placement_group_table().values()
print(json.dumps(held + ["placement group" for group in groups if group["state"] != "REMOVED"]))
"""
_ACTORS = """
import json, ray
ray.init(logging_level="ERROR")
print(json.dumps([actor["ActorClassName"] for actor in ray._private.state.actors().values()]))
"""
_REQUESTED = """
import json, ray
from ray._private.ray_constants import AUTOSCALER_RESOURCE_REQUEST_CHANNEL as KEY
ray.init(logging_level="ERROR")
print(len(json.loads(ray.experimental.internal_kv._internal_kv_get(KEY) or "[]")))
"""


def until(condition: Callable[[], T], what: str, seconds: float = 300) -> T:
    """Wait until `condition()` is true, and return its value. `what` names it in the error."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.2)
    return found


def kill(process: "subprocess.Popen[bytes]") -> None:
    """Kill a process and all that it has started, with SIGKILL."""
    if process.poll() is None:
        root = psutil.Process(process.pid)
        for member in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class LocalCluster:
    """A head with no CPU for workers. Nodes are added to it. It contacts no outside host."""

    def __init__(self, *head_flags: str) -> None:
        # A short path, since Ray's sockets lie in it.
        self._scratch = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        self.home = Path(self._scratch.name)
        # Without this file, Ray asks the clouds' metadata addresses who its host is.
        (self.home / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self._port = free_port()
        self._head_flags = head_flags or ("--include-dashboard=false",)
        self.environment = os.environ | {
            **_S3_KEYS,
            "HOME": str(self.home),
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]),
            "RAY_ADDRESS": f"127.0.0.1:{self._port}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(self.home),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled",
            "RAY_GRAFANA_HOST": "DISABLED",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
        }
        self.nodes: list[subprocess.Popen[bytes]] = []
        self._logs: dict[subprocess.Popen[bytes], Path] = {}

    def __enter__(self) -> Self:
        try:
            self._started(
                *(*RAY, "start", "--head", "--block", f"--port={self._port}", *self._head_flags),
                *("--num-cpus=0", "--num-gpus=0", "--object-store-memory=100000000"),
                *("--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port=0"),
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self._logs):
            kill(process)
        self._scratch.cleanup()

    def start(self, *command: str) -> "subprocess.Popen[bytes]":
        """Start a process in the cluster's environment. It is killed when the cluster ends."""
        path = self.home / f"{len(self._logs)}.log"
        with path.open("wb") as log:
            process = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.home,
                stdout=log,
                stderr=log,
                # A shell's background job ignores Ctrl-C, and its children would inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        self._logs[process] = path
        return process

    def command(self, name: str, *flags: str) -> "subprocess.Popen[bytes]":
        """Start one of our commands on this cluster."""
        return self.start(sys.executable, "-m", f"olora_ray.{name}", *flags)

    def output(self, process: "subprocess.Popen[bytes]") -> str:
        return self._logs[process].read_text()

    def add_node(self, cpus: int, gpus: int = 0, within: Sequence[str] = ()) -> None:
        """Add a node. `within` is a command through which to start it."""
        self.nodes.append(self._started(*within, sys.executable, "-c", NODE, str(cpus), str(gpus)))

    def workers(self) -> list[psutil.Process]:
        """List the Ray Train workers on this cluster's nodes."""
        found = []
        for node in self.nodes:
            for process in psutil.Process(node.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if "".join(process.cmdline()).startswith("ray::RayTrainWorker"):
                        found.append(process)
        return found

    def controllers(self) -> list[psutil.Process]:
        """List the Ray Train controllers, which run on the head."""
        found = []
        for process in psutil.Process(next(iter(self._logs)).pid).children(recursive=True):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::TrainController"):
                    found.append(process)
        return found

    def drain(self, node: "subprocess.Popen[bytes]", seconds: int) -> None:
        """Announce a preemption as a cloud does, and wait until it is due."""
        node_id = self.output(node).partition("started ")[2].split()[0]
        drain = self.start(
            *(*RAY, "drain-node", f"--address={self.environment['RAY_ADDRESS']}"),
            *(f"--node-id={node_id}", "--reason=DRAIN_NODE_REASON_PREEMPTION"),
            *("--reason-message=soak", f"--deadline-remaining-seconds={seconds}"),
        )
        if drain.wait():
            raise RuntimeError(self.output(drain))
        time.sleep(seconds)

    def held(self, seconds: float = 60) -> list[str]:
        """List the resources, actors and placement groups that are still held after `seconds`."""
        deadline = time.monotonic() + seconds
        while True:
            held: list[str] = self._ask(_HELD)
            if not held or time.monotonic() > deadline:
                return held
            time.sleep(2)

    def requested(self) -> int:
        """Count the bundles that the autoscaler has been asked to keep nodes for."""
        return int(self._ask(_REQUESTED))

    def actors_so_far(self) -> list[str]:
        """List the class of each actor that has been asked for, dead or alive."""
        return list(self._ask(_ACTORS))

    def _ask(self, script: str) -> Any:
        """Run a script as a driver, and read the JSON on its last line."""
        probe = self.start(sys.executable, "-c", script)
        probe.wait()
        return json.loads(self.output(probe).splitlines()[-1])

    def _started(self, *command: str) -> "subprocess.Popen[bytes]":
        process = self.start(*command)
        until(lambda: "started" in self.output(process) or process.poll() is not None, "a node")
        if process.poll() is not None:
            raise RuntimeError(self.output(process))
        return process


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@dataclass
class Weather:
    """How the S3 server behaves. It can be changed while it runs."""

    delay: float = 0.0
    """Seconds that are added to each request."""
    fails_until: float = 0.0
    """The server answers 503 until this `time.monotonic()`."""
    requests: list[str] = field(default_factory=list)
    """The method and path of each request so far."""


@contextmanager
def bucket(weather: Weather | None = None) -> Iterator[Callable[[str], str]]:
    """Start an S3 server. Yields a function that turns a prefix into the URI of a store on it."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    if weather:
        server._server.app = partial(_in_weather, weather, server._server.app)
    address = f"127.0.0.1:{server.get_host_and_port()[1]}"
    try:
        urllib.request.urlopen(urllib.request.Request(f"http://{address}/results", method="PUT"))
        # With keys and a region given, the client asks no other host for them.
        options = f"endpoint_override={address}&scheme=http&region=us-east-1"
        with patch.dict(os.environ, _S3_KEYS, AWS_EC2_METADATA_DISABLED="true"):
            yield lambda prefix: f"s3://results/{prefix}?{options}"
    finally:
        server.stop()


def _in_weather(weather: Weather, app: Any, request: dict[str, Any], respond: Any) -> Any:
    weather.requests.append(f"{request['REQUEST_METHOD']} {request['PATH_INFO']}")
    time.sleep(weather.delay)
    if time.monotonic() >= weather.fails_until:
        return app(request, respond)
    respond("503 Service Unavailable", [("Content-Type", "application/xml")])
    return [b"<Error><Code>ServiceUnavailable</Code><Message>Try later.</Message></Error>"]
