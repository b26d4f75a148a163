"""Read the Parquet files of one table into a data frame. Each file is a *part* of the table."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from olora_ray.methods import METHODS, optional_settings, own_optimizer
from olora_ray.settings.declarations import BUILT_IN
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.store.tables import SCHEMAS, read_part
from olora_ray.utils.errors import InputError

_KEYS = {
    "runs": ["run_id"],
    "stages": ["run_id", "position"],
    "scores": ["run_id", "position", "split", "eval_task", "eval_id"],
    "watched": ["run_id", "position", "eval_id", "subject"],
}
"""The columns that tell a row from all others, for the tables whose files are found by listing."""


def list_parts(files: Files, table: str) -> list[str]:
    try:
        return tables.list_parts(files, table)
    except OSError as error:
        raise InputError(f"the store {files.location} cannot be read: {error}") from None


def read_parts(files: Files, table: str, parts: list[str], damaged: list[str]) -> pd.DataFrame:
    """Read some parts of a table, and append to `damaged` the files that are left out.

    Those are the files that cannot be read, and those that repeat the rows of another.
    """
    read = partial(read_part, files, table)
    # Threads hide an object store's latency. On a disk they only contend.
    with ThreadPoolExecutor(32) as pool:
        found = list(map(read, parts) if files.is_local else pool.map(read, parts))
    pieces = {
        part: _with_later_settings(content[0]) if table == "runs" else content[0]
        for part, content in zip(parts, found, strict=True)
        if content is not None
    }
    left_out = [p for p in parts if p not in pieces and files.exists(tables.name_of(table, p))]
    rows = _joined([SCHEMAS[table].empty_table(), *pieces.values()], set(SCHEMAS[table].names))
    if table in _KEYS and rows.duplicated(_KEYS[table]).any():
        origins = pd.Series([part for part, piece in pieces.items() for _ in range(len(piece))])
        is_copy = _copies(rows[_KEYS[table]], origins)
        left_out += list(origins[is_copy].unique())
        rows = rows[~is_copy].reset_index(drop=True)
    damaged += [name for part in left_out if (name := tables.name_of(table, part)) not in damaged]
    return rows


def why_left_out(files: Files, name: str) -> str:
    """Write a sentence on a file that `read_parts` has left out."""
    _, table, part = name.removesuffix(".parquet").split("/", 2)
    if read_part(files, table, part):
        return f"{files.describe(name)} is a copy of another file, and was left out. Delete it."
    return (
        f"{files.describe(name)} is damaged, and was left out. "
        "The command that made its run writes it again."
    )


def _copies(keys: pd.DataFrame, origins: "pd.Series[str]") -> "pd.Series[bool]":
    """Mark the rows that a better file has too: one named for their run, or a shorter name."""
    is_renamed = [not part.startswith(run) for part, run in zip(origins, keys.run_id, strict=True)]
    ranked = keys.assign(origin=origins, is_renamed=is_renamed, length=origins.str.len())
    ranked = ranked.sort_values(["is_renamed", "length"], kind="stable")
    best = ranked.groupby(list(keys.columns), dropna=False).origin.transform("first")
    return origins != best.sort_index()


def _with_later_settings(runs: pa.Table) -> pa.Table:
    """Add the settings that were declared after a file of runs was written.

    A new setting's default is what all earlier runs did, or their stages would need other ids.
    """
    stored = set(runs.column_names)
    for name, spec in BUILT_IN.items():
        if name not in stored and spec.scope != "hardware":
            rows = runs.select(["method", "tasks"]).to_pylist()
            values = [_default_of(name, row["method"], len(row["tasks"])) for row in rows]
            runs = runs.append_column(name, pa.array(values, SCHEMAS["runs"].field(name).type))
    return runs


def _default_of(name: str, method: str | None, tasks: int) -> Any:
    """Return None for an imported run, and for a setting that the run's method does not have."""
    if method is None:
        return None
    if name in optional_settings() and not (method in METHODS and name in METHODS[method].uses):
        return None
    default = own_optimizer(method) if name == "optimizer" else BUILT_IN[name].default
    return [default] * tasks if BUILT_IN[name].per_task else default


def _joined(pieces: list[pa.Table], known: set[str]) -> pd.DataFrame:
    extras = [[name for name in piece.column_names if name not in known] for piece in pieces]
    pairs = list(zip(pieces, extras, strict=True))
    ours = [piece.drop_columns(names) if names else piece for piece, names in pairs]
    # Promotion fills in columns that were added after a file was written.
    rows = pa.concat_tables(ours, promote_options="default").combine_chunks().to_pandas()
    if not any(extras):
        return rows
    # A plug-in's setting may have another type in each of its versions, which Arrow cannot join.
    records = [row for piece, names in pairs for row in _records(piece, names)]
    return rows.join(pd.DataFrame(records))


def _records(rows: pa.Table, columns: list[str]) -> list[dict[str, Any]]:
    return list(rows.select(columns).to_pylist()) if columns else [{}] * len(rows)
