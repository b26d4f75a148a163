"""Delete the weights that no kept run needs, and leave the tables.

It keeps every winner that a study has had, baseline and confirmation runs, and the runs of `train`.
"""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.housekeeping import clean
from olora_ray.studies.arguments import CleanArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("clean", __doc__, CleanArguments, clean, argv)


if __name__ == "__main__":
    sys.exit(main())
