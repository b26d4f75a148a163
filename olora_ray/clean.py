"""Delete the weights that no kept run needs, and leave the tables.

Kept are each study's winners, also replaced ones,
its baseline and confirmation runs, and the runs of `train`.
"""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.studies.arguments import default_results
from olora_ray.utils.errors import InputError, StudyError


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("clean", __doc__)
    add = parser.add_argument
    add(
        "--results",
        metavar="URI",
        help="a folder, s3:// or gs:// (default: OLORA_RAY_RESULTS, else ~/olora_results)",
    )
    add(
        "--keep",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="also keep these run ids and studies",
    )
    add("--force", action="store_true", help="go on although a study has not ended")
    add("--dry-run", action="store_true", help="say what would be freed, and delete nothing")
    return run(parser, argv, _clean)


def _clean(arguments: Namespace) -> None:
    from olora_ray.store import cleaning
    from olora_ray.store.files import Files

    files = Files(arguments.results or default_results())
    try:
        plan = cleaning.plan(files, arguments.keep)
        if plan.unfinished and not arguments.force:
            raise InputError(
                f"these studies are running or were interrupted: {', '.join(plan.unfinished)}.\n"
                "Let them end, or pass --force: they then train again what they still need."
            )
        if not arguments.dry_run:
            cleaning.carry_out(files, plan)
    except OSError as error:
        raise StudyError(f"{files.location} cannot be cleaned: {error}") from None
    print(f"{'Would free' if arguments.dry_run else 'Freed'} {_size(plan.spare)}.")
    print(f"Kept {_size(plan.kept)}, for {len(plan.kept_runs):,} runs, and all tables.")


def _size(weights: Mapping[str, int]) -> str:
    return f"{sum(weights.values()) / 1e6:,.1f} MB in {len(weights):,} files of weights"


if __name__ == "__main__":
    sys.exit(main())
