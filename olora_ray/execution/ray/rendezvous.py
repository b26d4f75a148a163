"""Let the workers of one machine find each other through a file.

Ray Train has them meet at torch's TCP store, which listens on every interface whatever address it
is given, and asks for no token.
"""

import uuid
from dataclasses import dataclass
from typing import Any

import ray
from ray.train.torch import TorchConfig

from olora_ray.execution.ray.ray_internals import (
    _set_torch_distributed_env_vars,
    _setup_torch_process_group,
    _TorchBackend,
)


@dataclass
class FileRendezvous(TorchConfig):
    """A process group whose workers meet at a file in `folder`."""

    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _FileBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: FileRendezvous) -> None:
        worker_group.execute(_set_torch_distributed_env_vars)
        # Each start needs a new file, since a group that died leaves its addresses behind.
        meeting = f"file://{backend_config.folder}/{uuid.uuid4().hex}"
        started = [
            worker_group.execute_single_async(
                rank,
                _setup_torch_process_group,
                backend=backend_config.backend,
                world_rank=rank,
                world_size=len(worker_group),
                init_method=meeting,
                timeout_s=backend_config.timeout_s,
            )
            for rank in range(len(worker_group))
        ]
        ray.get(started)
