"""Download a study's models and data now, for nodes that will have no network."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_input_flags, keywords
from olora_ray.studies.arguments import StudyArguments, checked


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("fetch", __doc__)
    add_input_flags(parser)
    return run(parser, argv, _fetch)


def _fetch(flags: Namespace) -> None:
    arguments = checked(StudyArguments, **keywords(flags))
    from olora_ray.studies.fetch import fetch

    fetch(arguments)


if __name__ == "__main__":
    sys.exit(main())
