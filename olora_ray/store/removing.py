"""Delete a study, with the stages that no other study has used."""

from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from olora_ray.store.files import Files
from olora_ray.store.pasts import stages_of
from olora_ray.store.studies import all_studies, claimed_stages, read_status
from olora_ray.store.tables import SCHEMAS, is_damaged, list_parts, name_of, read_part
from olora_ray.utils.errors import InputError, quote, suggest

_TABLES_BY_STAGE = [name for name, schema in SCHEMAS.items() if "run_id" not in schema.names]
# These two go last: a removal that is cut short finds the rest by them.
_TABLES_BY_RUN = [
    *(name for name in SCHEMAS if name not in (*_TABLES_BY_STAGE, "stages", "runs")),
    *("stages", "runs"),
]

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Removal:
    """What is deleted with a study."""

    study: str
    runs: int
    stages: int
    shared_stages: int
    """The number of the study's stages that stay, because other studies use them too."""
    phases: list[dict[str, int]]
    """The files to delete, with their sizes, phase by phase.

    The study's own record goes last, so that a removal that was cut short can be repeated.
    """
    running: list[str]
    """The studies that are running. No table says yet which stages they build on."""
    undeclared: list[str]
    """The unfinished studies that have not recorded which stages they build on, so all stay."""

    @property
    def size(self) -> int:
        """The bytes that the removal frees."""
        return sum(sum(files.values()) for files in self.phases)


def survey(files: Files, study: str) -> Removal:
    """Find the files that belong to a study alone. Nothing is deleted yet."""
    studies = all_studies(files)
    runs = _parts(files, "runs", ["run_id", "study", "prelude_stage_id", "past_id"])
    every_run = [run for rows in runs.values() for run in rows]
    names = {*studies, *(run["study"] for run in every_run)}
    if study not in names:
        hint = suggest(study, sorted(names)) if names else "It has none."
        raise InputError(f"{files.location} has no study {quote(study)}.\n{hint}")
    own = {run["run_id"] for run in every_run if run["study"] == study}
    stages = _parts(files, "stages", ["run_id", "stage_id"])
    for part, rows in runs.items():
        if part not in own and rows and is_damaged(files, "stages", part):
            raise InputError(
                f"{files.describe(name_of('stages', part))} is damaged, so the stages that its run "
                "needs are not known.\nThe command that made the run writes it again."
            )
    uses = [(row["run_id"], row["stage_id"]) for rows in stages.values() for row in rows]
    uses += [
        (run["run_id"], run["prelude_stage_id"]) for run in every_run if run.get("prelude_stage_id")
    ]
    undeclared = []
    ours = {stage for run, stage in uses if run in own}
    theirs = {stage for run, stage in uses if run not in own}
    # Another study's past must be known. This study's own stages are among those that it claimed.
    theirs |= stages_of(files, (run.get("past_id") for run in every_run if run["study"] != study))
    states = {name: read_status(files, name, record)["state"] for name, record in studies.items()}
    stored = files.sizes("stages")
    for name, record in studies.items():
        claimed = claimed_stages(files, name)
        if name == study:
            ours |= (claimed or set()) & {PurePosixPath(file).parent.name for file in stored}
        elif claimed is not None:
            theirs |= claimed
        elif states[name] != "ended" and not record.get("ended_at"):
            undeclared.append(name)
    if undeclared:
        theirs |= ours
    # A file may hold all the runs of a study, as those of `findings/` do.
    packed = {part for part, rows in runs.items() if {run["study"] for run in rows} == {study}}
    gone = ours - theirs
    weights = {
        name: size for name, size in stored.items() if PurePosixPath(name).parent.name in gone
    }
    return Removal(
        study,
        runs=len(own),
        stages=len(gone),
        shared_stages=len(ours & theirs),
        phases=[
            weights | _named(files, _TABLES_BY_STAGE, gone),
            *(_named(files, [table], own, packed) for table in _TABLES_BY_RUN),
            files.sizes(f"studies/{study}") if study in studies else {},
        ],
        running=[name for name, state in states.items() if state == "running"],
        undeclared=undeclared,
    )


def carry_out(files: Files, removal: Removal) -> None:
    """Delete the files of a removal, and the folders that held them."""
    with ThreadPoolExecutor(16) as threads:
        for names in removal.phases:
            list(threads.map(files.delete, names))
    if files.is_local:  # A folder outlives its files.
        paths = [PurePosixPath(name).parts for phase in removal.phases for name in phase]
        for folder in {"/".join(parts[:2]) for parts in paths if parts[0] != "tables"}:
            files.delete_folder(folder)


def _parts(files: Files, table: str, columns: list[str]) -> dict[str, Rows]:
    """Read the rows of each file of a table, by the file's stem. A damaged file has no rows."""
    parts = list_parts(files, table)
    with ThreadPoolExecutor(16) as threads:
        found = threads.map(partial(read_part, files, table, columns=columns), parts)
        return {
            p: rows[0].to_pylist() if rows else [] for p, rows in zip(parts, found, strict=True)
        }


def _named(
    files: Files, tables: Iterable[str], ids: Collection[str], stems: Collection[str] = ()
) -> dict[str, int]:
    """Return the sizes of the files whose stem starts with one of `ids`, or is one of `stems`."""
    return {
        name: size
        for table in tables
        for name, size in files.sizes(f"tables/{table}").items()
        if (stem := PurePosixPath(name).stem) in stems or stem.partition("-")[0] in ids
    }
