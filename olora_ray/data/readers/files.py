"""Read a file of rows, of whatever kind."""

import glob
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from olora_ray.data.readers.json_rows import read_json
from olora_ray.data.readers.packed import COMPRESSIONS, format_of, is_packed, unpacked
from olora_ray.data.readers.sheets import Header, read_csv, read_excel
from olora_ray.data.readers.table import MAX_ROWS, Table, check_size, field_of
from olora_ray.utils.environment import log_levels
from olora_ray.utils.errors import InputError

_TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".parquet")
MAX_BYTES = 2_000_000_000
MAX_LINES = MAX_ROWS
"""The most lines of a text file. They are counted first, to refuse it before it is parsed."""


def read_table(path: Path, header: Header | None = None) -> Table:
    """Read a file by its suffix, or a saved dataset. Refuse what is too large, broken or empty."""
    if is_saved_dataset(path):
        return _read_saved(path)
    suffix = format_of(path)
    if suffix not in (_TEXT_SUFFIXES if is_packed(path) else SUFFIXES):
        raise InputError(
            f"{path}: the name of a file of rows must end in {', '.join(SUFFIXES)}.\n"
            f"That of a text file may go on with {', '.join(COMPRESSIONS)}."
        )
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        size = _checked_size(path, is_text=suffix in _TEXT_SUFFIXES)
        if suffix == ".parquet":
            return _refuse_if_empty(_read_parquet(path))
        if "json" in suffix:
            return _refuse_if_empty(read_json(path, size))
        return _refuse_if_empty(
            (read_excel if suffix == ".xlsx" else read_csv)(path, header or Header())
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def is_saved_dataset(path: Path) -> bool:
    """Tell whether `Dataset.save_to_disk` wrote this folder."""
    return path.is_dir() and {"state.json", "dataset_info.json"} <= {p.name for p in path.glob("*")}


def table_of(dataset: Any, where: str) -> Table:
    """Turn a dataset of the `datasets` library into a table. A class label becomes its name."""
    names = {
        column: dict(enumerate(feature.names))
        for column, feature in dataset.features.items()
        if hasattr(feature, "names")
    }
    table, batches = Table(where, "row"), dataset.with_format("arrow").iter(1000)
    for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
        table.add(
            number, {c: names[c].get(v, "") if c in names else field_of(v) for c, v in row.items()}
        )
    return _refuse_if_empty(table)


@contextmanager
def reading(failure: str, advice: str = "") -> Iterator[Any]:
    """Yield the `datasets` library with its log silenced, and turn its errors into `InputError`.

    The message is `failure`, then the cause, then any `advice`.
    """
    import datasets

    try:
        with log_levels({"datasets": logging.CRITICAL}):
            yield datasets
    except InputError:
        raise
    except Exception as error:
        cause = str(error.__cause__ or error).strip().rstrip(".")
        raise InputError(f"{failure}: {cause}.\n{advice}".strip()) from None


def _read_parquet(path: Path) -> Table:
    from pyarrow.parquet import read_metadata

    with reading(f"{path} is not valid Parquet") as datasets:
        about = read_metadata(path)
        check_size(str(path), about.num_rows, about.num_columns)
        if sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups)) > MAX_BYTES:
            raise InputError(f"{path} unpacks to over {MAX_BYTES:,} bytes, which is the limit.")
        # Streaming keeps no cache, which could outlive an edit.
        dataset = datasets.Dataset.from_parquet(glob.escape(str(path.absolute())), streaming=True)
        return table_of(dataset, str(path))


def _read_saved(folder: Path) -> Table:
    with reading(f"{folder} is not a whole saved dataset") as datasets:
        dataset = datasets.load_from_disk(str(folder.absolute()))
        check_size(str(folder), dataset.num_rows, dataset.num_columns)
        if dataset.data.nbytes > MAX_BYTES:
            raise InputError(f"{folder} has over {MAX_BYTES:,} bytes, the limit. Take a sample.")
        return table_of(dataset, str(folder))


def _checked_size(path: Path, *, is_text: bool) -> int:
    """Return a file's size when it is unpacked. Refuse one with too many bytes or lines."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes; a file may have {MAX_BYTES:,}. Take a sample."
        )
    if not (is_packed(path) or (is_text and size > MAX_LINES)):
        return size
    size = lines = 0
    with unpacked(path) as file:
        for chunk in iter(partial(file.read, 2**20), b""):
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            if size > MAX_BYTES:
                raise InputError(f"{path} unpacks to over {MAX_BYTES:,} bytes. Take a sample.")
    if lines > MAX_LINES:
        raise InputError(f"{path} has {lines:,} lines; a file may have {MAX_LINES:,}.")
    return size


def _refuse_if_empty(table: Table) -> Table:
    if not table:
        raise InputError(f"{table.where} has no rows.")
    return table
