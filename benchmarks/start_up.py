"""`train` with one tiny stage, against the time that a worker needs for its imports."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import psutil

_IMPORTS = """
import olora_ray.execution.ray.group, olora_ray.execution.worker
import olora_ray.engine.zero, olora_ray.methods.olora
"""
_TRAIN = "-m olora_ray.train --preset demo --tasks CB --set train_rows=16 --results"
_ROUNDS = 3
_ENVIRONMENT = os.environ | {"RAY_ADDRESS": "local"}
_PARTS = {"ray::RayTrainWorker": "worker", "olora_ray.train": "driver"}
_PARTS |= dict.fromkeys(["Agent", "ray::IDLE"], "daemons") | {"ray::": "other actors"}


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=_ENVIRONMENT, capture_output=True, check=True)
    return time.perf_counter() - start


def processor_seconds(results: str) -> Counter[str]:
    """Run `train`, and return the processor time of each kind of process, as last sampled."""
    command = [sys.executable, *_TRAIN.split(), results]
    seen = {}
    driver = psutil.Popen(command, env=_ENVIRONMENT, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.Error):
            for process in (driver, *driver.children(recursive=True)):
                if name := " ".join(process.cmdline()[:3]):
                    seen[process.pid] = name, sum(process.cpu_times()[:2])
        time.sleep(0.3)
    parts: Counter[str] = Counter()
    for name, used in seen.values():
        parts[next((part for sign, part in _PARTS.items() if sign in name), "daemons")] += used
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shares", action="store_true", help="where the processor time goes")
    if parser.parse_args().shares:
        with tempfile.TemporaryDirectory() as results:
            parts = processor_seconds(results)
        print(", ".join(f"{part} {used / parts.total():.0%}" for part, used in parts.most_common()))
        return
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
