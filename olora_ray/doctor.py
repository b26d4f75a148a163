"""Check a cluster with one real stage, and say how long a search would take on it."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_cluster_flags, add_input_flags, keywords
from olora_ray.studies.arguments import StudyArguments, checked


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("doctor", __doc__)
    add_input_flags(parser)
    add_cluster_flags(parser)
    return run(parser, argv, _examine)


def _examine(flags: Namespace) -> None:
    arguments = checked(StudyArguments, **keywords(flags))
    from olora_ray.studies.doctor import examine

    examine(arguments)


if __name__ == "__main__":
    sys.exit(main())
