"""Find the weights that no kept run needs.

Records and answers stay, so a stage without weights still counts as done. It is trained again
only if something new is built on it.
"""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from olora_ray.domain.past import INITIAL
from olora_ray.store.files import Files
from olora_ray.store.migrations import may_have_won
from olora_ray.store.pasts import stages_of
from olora_ray.store.studies import all_studies
from olora_ray.store.tables import list_parts, read_part
from olora_ray.utils.errors import InputError, quote, suggest

_KEPT_ROLES = ("train", "baseline", "confirmation")


@dataclass(frozen=True)
class Cleaning:
    """Which weights `clean` keeps, and which it deletes."""

    kept_runs: frozenset[str]
    kept: dict[str, int]
    """The size in bytes of each file of weights that stays."""
    spare: dict[str, int]
    """The size in bytes of each file of weights that can go."""
    unfinished: list[str]
    """The studies that are running or were interrupted. No table says yet what they need."""


def survey(files: Files, keep: Collection[str] = ()) -> Cleaning:
    """Sort the store's weights into those to keep and those to delete. Nothing is deleted yet.

    Every winner there has ever been is kept, and every run with one of `_KEPT_ROLES`.

    Args:
        keep: further run ids and studies to keep.
    """
    if files.read_json("store.json") is None:
        raise InputError(f"{files.location} holds no results of olora-ray.")
    # The weights are listed first, so that what a running study writes meanwhile is never spare.
    weights = {n: size for n, size in files.sizes("stages").items() if n.endswith(".safetensors")}
    studies = all_studies(files)
    ids = list_parts(files, "runs")
    with ThreadPoolExecutor(16) as threads:
        runs = dict(zip(ids, threads.map(lambda run: _row_of(files, run), ids), strict=True))
    runs = {part: row for part, row in runs.items() if not _is_a_copy(part, row, runs)}
    for name in keep:
        if name not in runs and name not in studies:
            hint = suggest(name, [*studies, *runs])
            raise InputError(f"--keep: there is no run or study {quote(name)}.\n{hint}")
    kept = {run for study in studies.values() for run in study.get("winners", {}).values()}
    kept |= {run for study in studies.values() for run in study.get("replaced", [])}
    kept |= {
        run for run, row in runs.items() if row and may_have_won(row, studies.get(row["study"], {}))
    }
    kept |= {
        run
        for run, row in runs.items()
        # A run whose row is damaged may be of any role.
        if row is None or run in keep or row["study"] in keep or row["role"] in _KEPT_ROLES
    }
    needed = {INITIAL, *(stage for run in kept for stage in _stages(files, run))}
    needed |= {(runs.get(run) or {}).get("prelude_stage_id") or INITIAL for run in kept}
    # What any run goes on from stays, since the rows to train it again may be gone.
    needed |= stages_of(files, (row.get("past_id") for row in runs.values() if row))
    spare = {n: size for n, size in weights.items() if PurePosixPath(n).parent.name not in needed}
    return Cleaning(
        frozenset(kept),
        {name: size for name, size in weights.items() if name not in spare},
        spare,
        [name for name, study in studies.items() if not study.get("ended_at")],
    )


def carry_out(files: Files, cleaning: Cleaning) -> None:
    """Delete the spare weights."""
    with ThreadPoolExecutor(16) as threads:
        list(threads.map(files.delete, cleaning.spare))


def _is_a_copy(part: str, row: dict[str, Any] | None, parts: Collection[str]) -> bool:
    """Tell whether a file is another run's under a new name, as a sync tool leaves them."""
    if row is None:
        return any(other != part and other in part for other in parts)
    return row["run_id"] != part and row["run_id"] in parts


def _row_of(files: Files, run: str) -> dict[str, Any] | None:
    found = read_part(files, "runs", run)
    return found[0].to_pylist()[0] if found else None


def _stages(files: Files, run: str) -> list[str]:
    found = read_part(files, "stages", run)
    if found is None:
        raise InputError(
            f"{files.describe(f'tables/stages/{run}.parquet')} is missing or damaged, so the "
            "weights of that run are not known.\nThe command that made the run writes it again."
        )
    stages: list[str] = found[0]["stage_id"].to_pylist()
    return stages
