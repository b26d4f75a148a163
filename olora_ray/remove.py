"""Delete a study, with its rows in the tables and the weights that only it needs."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.housekeeping import remove
from olora_ray.studies.arguments import RemoveArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("remove", __doc__, RemoveArguments, remove, argv)


if __name__ == "__main__":
    sys.exit(main())
