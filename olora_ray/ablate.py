"""Run a planned set of paired comparisons."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.training import ablate
from olora_ray.studies.arguments import AblateArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("ablate", __doc__, AblateArguments, ablate, argv)


if __name__ == "__main__":
    sys.exit(main())
