"""Find the files that hold one part of a task, and read them as one table."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from olora_ray.data.readers.files import SUFFIXES, is_saved_dataset, read_table
from olora_ray.data.readers.packed import format_of, is_packed
from olora_ray.data.readers.sheets import Header
from olora_ray.data.readers.table import Table
from olora_ray.utils.errors import InputError, quote

_NUMBER_OF = re.compile(r"(\d+)-of-(\d+)")


def part_files(folder: Path, part: str) -> list[Path]:
    """Find what could hold a part: `train.csv`, else a folder `train`, else numbered shards."""
    files = _files_in(folder)
    if whole := [path for path in files if _stem(path) == part]:
        return whole
    if inside := files_at(folder / part) if (folder / part).is_dir() else []:
        return inside
    if part == "train" and is_saved_dataset(folder):
        return [folder]
    shard = re.compile(rf"{part}[-_.]?\d+(-of-\d+(-\w+)?)?")
    return [path for path in files + _files_in(folder / "data") if shard.fullmatch(_stem(path))]


def check_one_series(files: Sequence[Path], part: str, advice: str) -> None:
    """Refuse files that `part_files` found, if they may be versions of a part and not shards."""
    if len(files) < 2 or files[0].parent.name == part:
        return
    numbers = [int(found[0]) for path in files if (found := re.search(r"\d+", _stem(path)))]
    is_counted = all(_NUMBER_OF.search(path.name) for path in files)
    is_series = sorted(numbers) in [list(range(first, first + len(files))) for first in (0, 1)]
    if len(set(numbers)) < len(files) or not (is_counted or is_series):
        raise InputError(f"{files[0]} and {files[1]} both hold {part} rows.\n{advice}")


def files_at(place: Path) -> list[Path]:
    """List the files that a task file means by a file's name, a folder, or a pattern with `*`."""
    if place.is_dir() and not is_saved_dataset(place):
        return _files_in(place)
    if place.exists() or "*" not in str(place):
        return [place]
    pattern = "*".join(map(glob.escape, str(place).split("*")))
    return sorted(map(Path, glob.glob(pattern)), key=_by_number)  # noqa: PTH207 (it is absolute)


def read_shards(files: Sequence[Path], header: Header) -> Table:
    """Read files one after the other. Refuse a shard with other columns than the rest."""
    tables = [read_table(path, header) for path in files]
    columns = max((table[0].keys() for table in tables), key=len)
    for path, table in zip(files, tables, strict=True):
        # A JSON row may leave out a key, so a shard may lack one altogether.
        may_lack = format_of(path) in (".json", ".jsonl", ".ndjson")
        if not (table[0].keys() <= columns if may_lack else table[0].keys() == columns):
            raise InputError(
                f"{table.where} has the columns {quote(list(table[0]))}, but another shard has "
                f"{quote(list(columns))}.\nGive all shards the same header."
            )
    return tables[0] if len(tables) == 1 else Table.joined(tables, list(columns))


def check_complete(files: Sequence[Path], advice: str) -> None:
    """Refuse shards such as `train-00000-of-00003` if some of them are missing."""
    counted = [found for path in files if (found := _NUMBER_OF.search(path.name))]
    if counted and len(counted) < (total := int(counted[0][2])):
        raise InputError(
            f"{files[0]} is one of {total} shards, but its folder has only {len(counted)}.\n"
            f"Fetch the others. {advice}"
        )


def _files_in(folder: Path) -> list[Path]:
    found = (path for path in folder.glob("[!.]*") if format_of(path) in SUFFIXES)
    return sorted(found, key=_by_number)


def _stem(path: Path) -> str:
    return (path.with_suffix("") if is_packed(path) else path).stem.lower()


def _by_number(path: Path) -> list[str]:
    """Sort `train-2` before `train-10`."""
    return [
        piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", str(path))
    ]
