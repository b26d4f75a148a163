"""Score a stored run on any tasks, into the tables."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_json_flag, add_run_flags, keywords, print_json


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("evaluate", __doc__)
    add_run_flags(parser)
    add = parser.add_argument
    add("--tasks", required=True, metavar="A,B,C", help="learned or not")
    add("--data", metavar="DIR", help="a benchmark or task folder (default: the run's)")
    add(
        "--set",
        dest="settings",
        action="append",
        metavar="KEY=VALUE",
        help="how rows are read and scored, such as test_rows=500 (default: as in the run)",
    )
    add("--workers", metavar="N", help="default: what fits")
    add_json_flag(parser)
    return run(parser, argv, _evaluate, rows_on_stdout=True)


def _evaluate(flags: Namespace) -> None:
    from olora_ray.cli import listing as text
    from olora_ray.studies.inventory.overview import as_entries

    given = keywords(flags)
    as_json = given.pop("json")
    scores = as_entries(api.evaluate(**given))
    if as_json:
        print_json({"scores": scores})
    else:
        mark = " (generated data)" * scores[0]["generated"]
        print(f"Added to the scores of run {scores[0]['run_id']}{mark}:\n{text.scores(scores)}")


if __name__ == "__main__":
    sys.exit(main())
