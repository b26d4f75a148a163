"""Train a method's short stream under DeepSpeed, on two workers.

They are processes of their own, since a process has one process group for life.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import torch.distributed as dist
from torch.multiprocessing import start_processes

from olora_ray.backbone.team import Team
from olora_ray.engine.training import Trained
from olora_ray.plugins.loading import loaded, registered_plugins
from olora_ray.testing import tiny

if TYPE_CHECKING:
    from olora_ray.testing.contract import Case

_WORKERS = 2
_PATIENCE_SECONDS = 900


def short_streams(case: "Case") -> list[list[Trained]]:
    """Return what each worker has learned, with the plug-ins that are loaded here."""
    environment = {
        "CUDA_VISIBLE_DEVICES": "",
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case").write_bytes(pickle.dumps((case, registered_plugins())))
        ended = subprocess.run(
            [sys.executable, "-m", __name__, folder],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
            check=False,
        )
        assert ended.returncode == 0, f"it fails under DeepSpeed:\n{ended.stderr[-4000:]}"
        return [pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(_WORKERS)]


def _work(rank: int, folder: str) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(_WORKERS))
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=_WORKERS)
    case, plugins = pickle.loads(Path(folder, "case").read_bytes())
    with loaded(plugins):
        engine = case.engine(team=Team(tiny.CPU, rank, _WORKERS), backend="deepspeed")
        Path(folder, str(rank)).write_bytes(pickle.dumps(case.short_stream(engine)))
    dist.destroy_process_group()


if __name__ == "__main__":
    import olora_ray.engine.zero  # noqa: F401 (once, before the fork)

    start_processes(_work, (sys.argv[1],), nprocs=_WORKERS, start_method="fork")
