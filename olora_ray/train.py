"""Train one schedule through a stream of tasks, and score it on validation and test."""

import sys
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_study_flags, keywords, print_summary
from olora_ray.runs.shipped import SCHEDULES, names_in


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("train", __doc__)
    add_study_flags(parser, seeds="one run for each (default: 1)")
    parser.add_argument(
        "--schedule",
        default="paper",
        metavar="NAME|FILE",
        help="paper (the default), release (its authors' scripts), one that a search found "
        f"({', '.join(names_in(SCHEDULES))}), or a YAML file",
    )
    return run(parser, argv, lambda flags: print_summary(api.train(**keywords(flags))))


if __name__ == "__main__":
    sys.exit(main())
