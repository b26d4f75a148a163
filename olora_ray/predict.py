"""Answer a file of new rows with a trained run."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray import api
from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_run_flags, keywords


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("predict", __doc__)
    add_run_flags(parser)
    add = parser.add_argument
    add("file", metavar="FILE", help="CSV, TSV, Excel, JSON, JSON Lines or Parquet")
    add("--task", metavar="NAME", help="whose prompt every row gets (default: the task column)")
    add(
        "--column",
        action="append",
        metavar="NAME",
        help="a column of the text; repeatable (default: the task's own, else sentence or text)",
    )
    add("--to", metavar="FILE", help="a new .csv or .jsonl file (default: print CSV)")
    return run(parser, argv, _predict, rows_on_stdout=True)


def _predict(flags: Namespace) -> None:
    done = api.predict(**keywords(flags))
    if flags.to:
        print(f"Wrote {flags.to}", file=sys.stderr)
    else:
        from olora_ray.analysis.formats import as_csv

        sys.stdout.write(as_csv(done.rows))
    if done.accuracy is not None:
        mark = " (generated tasks)" if done.generated else ""
        right = round(done.accuracy * done.labelled / 100, 2)
        share = f"{right:.10g} of {done.labelled} labelled rows"
        print(f"Accuracy {done.accuracy:.2f}{mark}: {share}.", file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
