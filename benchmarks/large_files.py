"""The driver's memory and time on a large task, and how soon it refuses what is past a limit.

    python -m benchmarks.large_files

Each case is a dry run of `train` in a process of its own. Refusals get 4 GB of address space.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from olora_ray.data.benchmarks.demo_tasks import WORDS

_CAP = 4 * 2**30
_MEASURED = """
import json, re, sys, time
from olora_ray import {command}
start = time.perf_counter()
status = {command}.main(sys.argv[1:])
peak = int(re.findall(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[0])
print(json.dumps([status, time.perf_counter() - start, peak * 1024 / 1e6]))
"""


def dry_run(flags: list[str], command: str = "train", cap: int = resource.RLIM_INFINITY) -> str:
    """Describe the time and memory of a dry run that has `cap` bytes of address space."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURED.format(command=command), *flags, "--dry-run"],
        capture_output=True,
        text=True,
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    )
    status, seconds, megabytes = json.loads(done.stdout.splitlines()[-1])
    refusal = f", refused: …{done.stderr.splitlines()[0][-75:]}" if status else ""
    return f"{seconds:.1f} s, {megabytes:,.0f} MB at the peak{refusal}"


def rows(count: int) -> Iterator[str]:
    """Yield the lines of a CSV file, of about 720 bytes each."""
    random, words = np.random.default_rng(0), np.array(WORDS)
    yield "text,label\n"
    for number in range(count):
        yield f"{' '.join(random.choice(words, 143))},{('good', 'bad')[number % 2]}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--preset", "paper", "--model", args.model, "--results", f"{folder}/results"]

        def task(name: str, parts: Iterable[str]) -> list[str]:
            path = Path(tempfile.mkdtemp(dir=folder), "t", name)
            path.parent.mkdir()
            with path.open("w") as file:
                file.writelines(parts)
            print(f"{name} of {path.stat().st_size / 1e6:,.0f} MB: ", end="", flush=True)
            return [*flags, "--data", str(path.parents[1]), "--tasks", "t"]

        for count in (100, 10_000, 100_000):
            print(f"{dry_run(task('train.csv', rows(count)))}, for {count:,} rows")
        for name in ("train.csv", "train.jsonl", "train.json"):
            print(dry_run(task(name, ["x" * 10**6] * 1000), cap=_CAP))
        print(dry_run(task("train.csv", ["a,b\n" * 10**6] * 50), cap=_CAP))
        lines = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(60)]
        aliases = Path(folder, "aliases.yaml")
        aliases.write_text("\n".join(["a0: &a0 [1]", *lines]))
        demo = [*flags, "--preset", "demo", "--order", "1"]
        print("aliases:", dry_run([*demo, "--schedule", str(aliases)], cap=_CAP))
        print("--confirm 1000:", dry_run([*demo, "--confirm", "1000"], "tune", _CAP))


if __name__ == "__main__":
    main()
