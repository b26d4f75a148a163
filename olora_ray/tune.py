"""Search the per-task settings that keep the most of every task."""

import sys
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_study_flags, keywords, print_summary


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("tune", __doc__)
    add_study_flags(parser, seeds="every schedule is judged by its mean over these (default: 1)")
    add = parser.add_argument
    add(
        "--strategy",
        metavar="NAME",
        help="stagewise (the default), joint, relax, curriculum (voyager's), or a plug-in's",
    )
    add(
        "--trials",
        metavar="N",
        help="a budget of N streams' worth of stages (default: the preset's)",
    )
    add("--space", metavar="NAME|FILE", help="the search space (default: the order's own)")
    add(
        "--confirm",
        metavar="SEEDS|auto",
        help="replay the winner and its rivals on so many fresh seeds, on test; 0 skips it "
        "(default: 3, and 6 in demo); auto adds seeds until the intervals are within --margin",
    )
    add("--margin", metavar="POINTS", help="a difference too small to matter (default: 2)")
    add("--max-seeds", metavar="N", help="the cap of --confirm auto (default: 10)")
    add(
        "--objective",
        metavar="accuracy|pareto",
        help="mean validation accuracy (default), or learning against forgetting",
    )
    add(
        "--rank-cost",
        metavar="POINTS",
        help="points of accuracy that each unit of total rank costs (default: 0)",
    )
    add("--shared", action="store_true", help="find one schedule for the mean of all the orders")
    add(
        "--match",
        metavar="name|position",
        help="how a schedule carries to another order (default: name)",
    )
    add(
        "--keep-share",
        metavar="SHARE",
        help="for relax: the share of its unconstrained accuracy that a task must reach "
        "(default: 0.9)",
    )
    add(
        "--cells",
        metavar="all|rounds|least",
        help="what stagewise scores: rounds (the default) stops a sibling that is unlikely to be "
        "taken; least also leaves out what only the forgetting of the constants needs",
    )
    return run(parser, argv, lambda flags: print_summary(api.tune(**keywords(flags))))


if __name__ == "__main__":
    sys.exit(main())
