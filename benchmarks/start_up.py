"""`train` with one tiny stage, against the time that a worker needs for its imports."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

_IMPORTS = """
import olora_ray.cluster.group, olora_ray.cluster.worker
import olora_ray.engine.zero, olora_ray.methods.olora
"""
_TRAIN = "-m olora_ray.train --preset demo --tasks CB --set train_rows=16 --results"
_ROUNDS = 3


def seconds(*arguments: str) -> float:
    start, environment = time.perf_counter(), os.environ | {"RAY_ADDRESS": "local"}
    subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def main() -> None:
    seconds("-c", _IMPORTS)  # It fills the file cache.
    ratios = []
    for _ in range(_ROUNDS):
        with tempfile.TemporaryDirectory() as results:
            imports, train = seconds("-c", _IMPORTS), seconds(*_TRAIN.split(), results)
        ratios.append(train / imports)
        print(f"imports {imports:.1f} s, train {train:.1f} s", flush=True)
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
