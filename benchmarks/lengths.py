"""Print lengths.json: the 0th, 5th, … 100th percentile of each task's training rows, in tokens."""

import json

import numpy as np

from benchmarks.workload import parser_for, workload_of
from olora_ray.data.benchmarks.olora import BENCHMARK


def main() -> None:
    workload = workload_of(parser_for(__doc__).parse_args())
    lines = []
    for task in BENCHMARK:
        rows = workload.examples(task, "train", 1500)
        quantiles = {
            name: np.percentile(list(map(len, side)), range(0, 101, 5), method="nearest").tolist()
            for name, side in (("source", rows.sources), ("target", rows.targets))
        }
        lines.append(f'  "{task}": {json.dumps(quantiles)}')
    print("{\n" + ",\n".join(lines) + "\n}")


if __name__ == "__main__":
    main()
