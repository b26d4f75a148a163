"""Measure, on real tasks, how well a stream goes on without its old rows.

    python -m benchmarks.later forecast --data CL_Benchmark --work later

Each experiment prints its tables. All use the preset `small`, and train in this process. `--work`
holds their stores, so a second call resumes.
"""

import argparse
import logging
from pathlib import Path

from benchmarks.later import choice, compression, cut, forecast, protection
from benchmarks.later.bench import Bench

EXPERIMENTS = {
    "cut": cut,
    "forecast": forecast,
    "choice": choice,
    "protect": protection,
    "compress": compression,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--data", type=Path, required=True, help="the O-LoRA benchmark's folder")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--general", type=Path, help="a folder with Alpaca (default: the Hub)")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    given = vars(parser.parse_args())
    logging.disable(logging.WARNING)
    EXPERIMENTS[given.pop("experiment")].run(Bench(**given))


if __name__ == "__main__":
    main()
