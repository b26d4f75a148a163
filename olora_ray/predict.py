"""Answer a file of new rows with a trained run."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.trained_runs import predict
from olora_ray.studies.arguments import PredictArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("predict", __doc__, PredictArguments, predict, argv, rows_on_stdout=True)


if __name__ == "__main__":
    sys.exit(main())
