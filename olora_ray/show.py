"""Show a run or a study: settings, scores, the command that replays it, and why it failed."""

import sys
from collections.abc import Sequence

from olora_ray.cli.command import run
from olora_ray.cli.housekeeping import show
from olora_ray.studies.arguments import ShowArguments


def main(argv: Sequence[str] | None = None) -> int:
    return run("show", __doc__, ShowArguments, show, argv)


if __name__ == "__main__":
    sys.exit(main())
