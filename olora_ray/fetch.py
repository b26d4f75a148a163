"""Download a study's models and data now, for nodes that will have no network."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.training import fetch
from olora_ray.studies.arguments import InputArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("fetch", __doc__, InputArguments, fetch, argv)


if __name__ == "__main__":
    sys.exit(main())
