"""How long a finished study takes to resume from a slow S3 server, against another checkout.

    git worktree add /tmp/released 3a18ca4
    python -m benchmarks.resume /tmp/released

The study is `train` on generated tasks, with one run for each seed. Each side runs the same
command on the same objects, in a process of its own. Importing the libraries is not timed.
"""

import argparse
import io
import logging
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.local_cluster import Weather, bucket
from olora_ray import train
from olora_ray.store.files import Files

SETTINGS = {"backend": "torch", "train_rows": 16, "validation_rows": 8, "test_rows": 8}
_TIMED = """
import sys, time
from olora_ray.train import main
few = sys.argv[1 : sys.argv.index("--seed")]
main([*few, "--results", "unused", "--dry-run"])  # It imports all that the command needs.
start = time.perf_counter()
assert main(sys.argv[1:]) == 0
print(time.perf_counter() - start)
"""


def resumed(checkout: Path, flags: list[str], weather: Weather) -> tuple[float, int]:
    """Resume the study with a checkout's code, and return the seconds and the requests."""
    before = len(weather.requests)
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    command = [sys.executable, "-c", _TIMED, *flags]
    output = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    if "trained or scored: 0." not in output:
        raise RuntimeError(f"{checkout} had work to do:\n{output}")
    return float(output.splitlines()[-1]), len(weather.requests) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--tasks", default="dbpedia,agnews,yahoo")
    parser.add_argument("--delay", type=float, default=0.03, help="seconds added to each request")
    args = parser.parse_args()
    flags = [word for pair in SETTINGS.items() for word in ("--set", "{}={}".format(*pair))]
    flags += ["--preset", "demo", "--tasks", args.tasks, "--study", "resumed"]
    flags += ["--seed", *map(str, range(args.runs))]
    with tempfile.TemporaryDirectory() as folder, bucket(weather := Weather()) as location:
        logging.disable(logging.INFO)
        with redirect_stdout(io.StringIO()):
            train.main([*flags, "--results", folder, "--local"])
        local, remote = Files(folder), Files(location("study"))
        for name in local.sizes(""):
            remote.write(name.lstrip("/"), local.read(name) or b"")
        weather.delay = args.delay
        flags = [*flags, "--results", remote.location]
        here = Path(__file__).parents[1]
        # Objects that were copied have no bundle yet, like those of a study that was killed.
        sides = {"without a bundle": here, "this checkout": here, "the other": args.other.resolve()}
        found = {name: resumed(checkout, flags, weather) for name, checkout in sides.items()}
    for name, (seconds, requests) in found.items():
        ratio = found["the other"][0] / seconds
        print(f"{name}: {seconds:.1f} s, {requests:,} requests, {ratio:.1f} times as fast")


if __name__ == "__main__":
    main()
