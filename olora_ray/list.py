"""List the studies and their runs, with state, progress and cost."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.housekeeping import list_studies
from olora_ray.studies.arguments import ListArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("list", __doc__, ListArguments, list_studies, argv)


if __name__ == "__main__":
    sys.exit(main())
