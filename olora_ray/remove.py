"""Delete a study, with its rows in the tables and the weights that only it needs."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from olora_ray.cli.command import Parser, run
from olora_ray.cli.flags import add_store_flags, print_json
from olora_ray.utils.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("remove", __doc__)
    add = parser.add_argument
    add("study", metavar="STUDY")
    add("--yes", action="store_true", help="do not ask")
    add("--dry-run", action="store_true", help="say what would go, and delete nothing")
    add_store_flags(parser)
    return run(parser, argv, _remove)


def _remove(flags: Namespace) -> None:
    from olora_ray.store import removing
    from olora_ray.store.files import Files

    files = Files(flags.results)
    plan = removing.plan(files, flags.study)
    what = (
        f"study {plan.study}: {plan.runs:,} runs and {plan.stages:,} stages, in "
        f"{plan.size / 1e6:,.1f} MB. Stages that stay for other studies: {plan.shared_stages:,}."
    )
    if not flags.dry_run:
        if plan.running:
            raise InputError(
                f"these studies are running, and may need its stages: {', '.join(plan.running)}.\n"
                "Let them end, or stop them."
            )
        if not (flags.yes or _is_confirmed(what)):
            raise InputError(f"nothing was deleted. --yes removes {what}")
        removing.carry_out(files, plan)
    if flags.json:
        counts = {
            name: getattr(plan, name) for name in ("study", "runs", "stages", "shared_stages")
        }
        print_json(counts | {"bytes": plan.size, "removed": not flags.dry_run})
    else:
        print(f"{'Would remove' if flags.dry_run else 'Removed'} {what}")


def _is_confirmed(what: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"This deletes {what}\nGo on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


if __name__ == "__main__":
    sys.exit(main())
