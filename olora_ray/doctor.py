"""Check a cluster with one real stage, and say how long a search would take on it."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.training import doctor
from olora_ray.studies.arguments import ClusterArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("doctor", __doc__, ClusterArguments, doctor, argv)


if __name__ == "__main__":
    sys.exit(main())
