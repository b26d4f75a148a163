"""Train one schedule through a stream of tasks, and score it on validation and test."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.training import train
from olora_ray.studies.arguments import TrainArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("train", __doc__, TrainArguments, train, argv)


if __name__ == "__main__":
    sys.exit(main())
