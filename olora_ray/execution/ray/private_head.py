"""The process that a private Ray's daemons belong to. It lasts as long as the driver."""

import os
import signal
import sys
import traceback
from typing import Any

from olora_ray.execution.ray.ray_internals import Node, RayParams


class _Head(Node):
    def start_api_server(self, **_: Any) -> None:
        """Start no dashboard process.

        Even with its pages and statistics off, that process asks the clouds' metadata addresses
        who its host is.
        """


def serve(cpus: int) -> None:
    """Start Ray and print its address. When standard input ends, kill this group of processes."""
    answer = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Ray's own words must not precede it.
    try:
        settings = RayParams(num_cpus=cpus, no_monitor=True, include_log_monitor=False)
        head = _Head(settings, head=True, shutdown_at_exit=False)
        print(head.gcs_address, file=answer, flush=True)
        sys.stdin.read()
    except Exception:
        traceback.print_exc()
    os.killpg(os.getpid(), signal.SIGKILL)
