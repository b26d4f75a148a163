"""Write a run as one stock PEFT adapter, or as a merged model, with a model card."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_run_flags, keywords


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("export", __doc__)
    add_run_flags(parser)
    add = parser.add_argument
    add("--to", required=True, metavar="DIR", help="a new or empty folder")
    add("--merged", action="store_true", help="write a plain fp32 model that needs no PEFT")
    return run(parser, argv, _export)


def _export(flags: Namespace) -> None:
    done = api.export(**keywords(flags))
    kind = "merged model" if done.merged else "PEFT adapter"
    print(f"Wrote run {done.run_id} after task {done.position} as a {kind} to {done.folder}")
    print(f"{done.folder / 'README.md'} shows how to load and prompt it.")


if __name__ == "__main__":
    sys.exit(main())
