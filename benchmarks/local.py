"""Time a small `train` with `--local` and on Ray, and check that both store the same stage."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_TRAIN = "-m olora_ray.train --preset demo --tasks cb --results"
_ENVIRONMENT = os.environ | {"RAY_ADDRESS": "local"}


def train(*flags: str) -> tuple[float, list[Path]]:
    """Return the seconds of the whole command, and the names of the weights that it stored.

    Such a name holds the stage's id and the checksum of its bytes.
    """
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, *_TRAIN.split(), results, *flags]
        start = time.perf_counter()
        subprocess.run(command, env=_ENVIRONMENT, capture_output=True, check=True)
        seconds = time.perf_counter() - start
        weights = Path(results).glob("stages/*/*.safetensors")
        return seconds, sorted(file.relative_to(results) for file in weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    train("--local")  # It fills the file cache.
    ratios = []
    for _ in range(repeats):
        (local, local_weights), (on_ray, ray_weights) = train("--local"), train()
        if not local_weights or local_weights != ray_weights:
            sys.exit(f"--local stored {local_weights}, and Ray {ray_weights}.")
        ratios.append(local / on_ray)
        print(f"--local {local:.1f} s, Ray {on_ray:.1f} s, the same bytes", flush=True)
    print(f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
