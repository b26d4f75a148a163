"""Say which settings curbed forgetting, from the tables of a finished or a running study."""

import sys
from collections.abc import Sequence

from olora_ray.cli.analyze import analyze
from olora_ray.cli.command import run
from olora_ray.studies.arguments import AnalyzeArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("analyze", __doc__, AnalyzeArguments, analyze, argv)


if __name__ == "__main__":
    sys.exit(main())
