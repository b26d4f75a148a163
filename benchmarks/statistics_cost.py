"""What a stage's statistics cost, against another checkout.

    git worktree add /tmp/released 5b48321
    python -m benchmarks.statistics_cost /tmp/released --data CL_Benchmark

A stage measures its own task, and sums the statistics of the tasks before it. Each checkout does
both in a process of its own, on the same rows. Loading the model is not timed.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from tabulate import tabulate

_TIMED = """
import json, sys
from pathlib import Path
from benchmarks import meters
from benchmarks.workload import DEVICE, SETTINGS, Real, faint_adapters, stage
from olora_ray.methods.parts.moments import OldTasks

model, data, task, precision, earlier = *sys.argv[1:5], int(sys.argv[5])
workload = Real(model, Path(data), Path("unused"))
engine = workload.engine(precision)
history = faint_adapters(engine.after([]).network, earlier + 1)
rows = workload.examples(task, "train", SETTINGS.statistics_rows)
engine.after(history)
measuring, state = meters.timed(engine.statistics, history, stage(1), rows, SETTINGS.statistics)
tasks, names = OldTasks([state] * earlier, DEVICE), [key.rpartition(".") for key in state]
wanted = [(name, side) for name, _, side in names if side in ("inputs", "gradients")]
summing, _ = meters.timed(lambda: [tasks.moment(*key, 0) for key in wanted])
print(json.dumps([measuring, summing, measuring + summing]))
"""


def seconds(checkout: Path, arguments: list[str]) -> list[float]:
    """Return how long a checkout takes to measure, to sum, and to do both."""
    command = [sys.executable, "-c", _TIMED, *arguments]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    output = subprocess.check_output(command, cwd=checkout, env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--data", type=Path, required=True, help="a benchmark folder")
    parser.add_argument("--model", default="google-t5/t5-large")
    parser.add_argument("--task", default="RTE")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--earlier", type=int, default=7, help="how many tasks are summed")
    args = parser.parse_args()
    given = [args.model, str(args.data.resolve()), args.task, args.precision, str(args.earlier)]
    ours, theirs = (
        seconds(one, given) for one in (Path(__file__).parents[1], args.other.resolve())
    )
    parts = zip(["measuring", "summing", "both"], ours, theirs, strict=True)
    rows = [[part, new, old, new / old] for part, new, old in parts]
    print(tabulate(rows, ["seconds", "this checkout", "the other", "ratio"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
