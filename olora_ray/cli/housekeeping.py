"""`list`, `show`, `remove` and `clean`: the commands that look after a store."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from olora_ray.cli.printing import note, print_json
from olora_ray.studies.arguments import (
    CleanArguments,
    ListArguments,
    RemoveArguments,
    ShowArguments,
)
from olora_ray.utils.errors import InputError, StudyError

if TYPE_CHECKING:
    from olora_ray.studies.inventory.overview import Overview


def list_studies(arguments: ListArguments) -> None:
    from olora_ray.cli import listing
    from olora_ray.store.files import location_or_default
    from olora_ray.studies.inventory.overview import overview

    found = overview(location_or_default(arguments.results))
    studies = [found.study(arguments.study)] if arguments.study else found.studies
    runs = found.runs_of(arguments.study) if arguments.study else found.runs
    _note_left_out(found)
    if arguments.json:
        print_json({"studies": studies, "runs": runs, "damaged": found.results.damaged})
    elif arguments.study or arguments.runs:
        print(f"{listing.studies(studies)}\n\n{listing.runs(runs)}")
    else:
        hint = "\n\nFor the runs: olora-ray list STUDY" if studies else ""
        print(listing.studies(studies) + hint)


def show(arguments: ShowArguments) -> None:
    from olora_ray.cli import listing
    from olora_ray.store.files import location_or_default
    from olora_ray.studies.inventory.details import details
    from olora_ray.studies.inventory.overview import overview

    found = overview(location_or_default(arguments.results))
    _note_left_out(found)
    entry = details(found, arguments.name)
    if arguments.json:
        print_json(entry)
    else:
        print(listing.run(entry) if entry["kind"] == "run" else listing.study(entry))


def _note_left_out(found: "Overview") -> None:
    from olora_ray.analysis.parts import why_left_out

    for name in found.results.damaged:
        note(f"warning: {why_left_out(found.results.files, name)}")


def remove(arguments: RemoveArguments) -> None:
    from olora_ray.store import removing
    from olora_ray.store.files import Files, location_or_default

    files = Files(location_or_default(arguments.results))
    removal = removing.survey(files, arguments.study)
    what = (
        f"study {removal.study}: {removal.runs:,} runs and {removal.stages:,} stages, in "
        f"{removal.size / 1e6:,.1f} MB. "
        f"Stages that stay for other studies: {removal.shared_stages:,}."
    )
    if removal.undeclared:
        what += (
            f" All stay, since {', '.join(removal.undeclared)} did not end, and may build on any. "
            "Resume or remove that first to free them."
        )
    if not arguments.dry_run:
        if removal.running:
            raise InputError(
                "these studies are running, and may need its stages: "
                f"{', '.join(removal.running)}.\n"
                "Let them end, or stop them."
            )
        if not (arguments.yes or _is_confirmed(what)):
            raise InputError(f"nothing was deleted. --yes removes {what}")
        removing.carry_out(files, removal)
    if arguments.json:
        counts = {
            name: getattr(removal, name) for name in ("study", "runs", "stages", "shared_stages")
        }
        print_json(counts | {"bytes": removal.size, "removed": not arguments.dry_run})
    else:
        print(f"{'Would remove' if arguments.dry_run else 'Removed'} {what}")


def _is_confirmed(what: str) -> bool:
    if not sys.stdin.isatty():
        return False
    print(f"This deletes {what}\nGo on? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().casefold() in ("y", "yes")


def clean(arguments: CleanArguments) -> None:
    from olora_ray.store import cleaning
    from olora_ray.store.files import Files, location_or_default

    files = Files(location_or_default(arguments.results))
    try:
        weights = cleaning.survey(files, arguments.keep)
        if weights.unfinished and not arguments.force:
            raise InputError(
                f"these studies are running or were interrupted: {', '.join(weights.unfinished)}.\n"
                "Let them end, or pass --force: they then train again what they still need."
            )
        if not arguments.dry_run:
            cleaning.carry_out(files, weights)
    except OSError as error:
        raise StudyError(f"{files.location} cannot be cleaned: {error}") from None
    print(f"{'Would free' if arguments.dry_run else 'Freed'} {_size(weights.spare)}.")
    print(f"Kept {_size(weights.kept)}, for {len(weights.kept_runs):,} runs, and all tables.")


def _size(weights: Mapping[str, int]) -> str:
    return f"{sum(weights.values()) / 1e6:,.1f} MB in {len(weights):,} files of weights"
