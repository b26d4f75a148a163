"""List the studies and their runs, with state, progress and cost."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_store_flags, print_json


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument("study", nargs="?", metavar="STUDY", help="only this one, with its runs")
    parser.add_argument("--runs", action="store_true", help="also the runs of every study")
    add_store_flags(parser)
    return run(parser, argv, _list)


def _list(flags: Namespace) -> None:
    from olora_ray.cli import listing as text
    from olora_ray.studies.inventory.overview import overview

    found = overview(flags.results)
    studies = [found.study(flags.study)] if flags.study else found.studies
    runs = found.runs_of(flags.study) if flags.study else found.runs
    if flags.json:
        print_json({"studies": studies, "runs": runs})
    elif flags.study or flags.runs:
        print(f"{text.studies(studies)}\n\n{text.runs(runs)}")
    else:
        print(text.studies(studies) + "\n\nFor the runs: olora-ray list STUDY" * bool(studies))


if __name__ == "__main__":
    sys.exit(main())
