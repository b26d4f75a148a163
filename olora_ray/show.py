"""Show a run or a study: settings, scores, the command that replays it, and why it failed."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_store_flags, print_json


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("show", __doc__)
    parser.add_argument("name", metavar="RUN|STUDY", help="a study, or a run_id or its start")
    add_store_flags(parser)
    return run(parser, argv, _show)


def _show(flags: Namespace) -> None:
    from olora_ray.cli import listing as text
    from olora_ray.studies.inventory.details import details
    from olora_ray.studies.inventory.overview import overview

    entry = details(overview(flags.results), flags.name)
    if flags.json:
        print_json(entry)
    else:
        print(text.run(entry) if entry["kind"] == "run" else text.study(entry))


if __name__ == "__main__":
    sys.exit(main())
