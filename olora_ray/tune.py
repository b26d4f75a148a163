"""Search the per-task settings that keep the most of every task."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.training import tune
from olora_ray.studies.arguments import TuneArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("tune", __doc__, TuneArguments, tune, argv)


if __name__ == "__main__":
    sys.exit(main())
