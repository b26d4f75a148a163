"""Score a stored run on any tasks, into the tables."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.trained_runs import evaluate
from olora_ray.studies.arguments import EvaluateArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("evaluate", __doc__, EvaluateArguments, evaluate, argv, rows_on_stdout=True)


if __name__ == "__main__":
    sys.exit(main())
