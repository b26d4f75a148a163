"""Run a planned set of paired comparisons."""

import sys
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_study_flags, keywords, print_summary
from olora_ray.runs.shipped import PLANS, names_in


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("ablate", __doc__)
    shipped = ", ".join(names_in(PLANS))
    parser.add_argument("plan", metavar="NAME|FILE", help=f"a YAML file, or one of: {shipped}")
    add_study_flags(parser, seeds="every variant runs on each (default: the plan's)")
    return run(parser, argv, lambda flags: print_summary(api.ablate(**keywords(flags))))


if __name__ == "__main__":
    sys.exit(main())
