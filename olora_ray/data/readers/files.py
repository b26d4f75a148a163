"""Read a file of rows, of whatever kind."""

import glob
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from olora_ray.data.readers.json_rows import read_json
from olora_ray.data.readers.sheets import Header, read_csv, read_excel
from olora_ray.data.readers.table import MAX_ROWS, Table, check_size, field_of
from olora_ray.utils.environment import log_levels
from olora_ray.utils.errors import InputError

SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".parquet")
MAX_BYTES = 2_000_000_000
MAX_LINES = MAX_ROWS
"""The most lines of a text file. They are counted first, to refuse it before it is parsed."""


def read_table(path: Path, header: Header | None = None) -> Table:
    """Read a file by its suffix. Refuse one that is too large, malformed or empty."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: the name of a file of rows must end in {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    try:
        _check_file_size(path, is_text=suffix not in (".xlsx", ".parquet"))
        if suffix == ".parquet":
            return _refuse_if_empty(_read_parquet(path))
        if suffix.startswith(".json"):
            return _refuse_if_empty(read_json(path))
        return _refuse_if_empty(
            (read_excel if suffix == ".xlsx" else read_csv)(path, header or Header())
        )
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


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


def _check_file_size(path: Path, *, is_text: bool) -> None:
    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path} has {size:,} bytes; a file may have {MAX_BYTES:,}. Take a sample."
        )
    if is_text and size > MAX_LINES:
        with path.open("rb") as file:
            lines = sum(chunk.count(b"\n") for chunk in iter(partial(file.read, 2**20), b""))
        if lines > MAX_LINES:
            raise InputError(f"{path} has {lines:,} lines; a file may have {MAX_LINES:,}.")


def _refuse_if_empty(table: Table) -> Table:
    if not table:
        raise InputError(f"{table.where} has no rows.")
    return table
