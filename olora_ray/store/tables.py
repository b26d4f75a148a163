"""The Parquet tables: `RESULTS/tables/<name>/*.parquet`.

A file is named for what it holds (a run, a stage, or a stage and an evaluation), so writing
something twice replaces it and no row appears twice.
"""

import zlib
from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from olora_ray.settings.declarations import BUILT_IN, COMPONENT_SETTINGS, EXECUTION, SETTINGS
from olora_ray.settings.rules import SettingSpec
from olora_ray.store import migrations
from olora_ray.store.files import FORMAT, Files, check_format

_TEXT, _INT, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

WORKER_LIBRARIES = ("olora_ray", "torch", "transformers", "peft", "deepspeed")
"""The libraries that train a stage."""
LIBRARIES = (*WORKER_LIBRARIES, "ray", "optuna")

_TYPES = {str: _TEXT, int: _INT, float: _REAL, bool: _FLAG}

PER_TASK_COLUMNS = {name: _TYPES[spec.kind] for name, spec in BUILT_IN.items() if spec.per_task}
"""The type of each per-task setting. In `runs`, each is a list with one value per task."""

METHOD_COLUMNS = {
    name: _TYPES[spec.kind]
    for name, spec in BUILT_IN.items()
    if spec.scope == "stage" and not spec.is_list
}
"""Settings that only some methods have. Each has one value for a whole run."""


def _columns_of(settings: Mapping[str, SettingSpec]) -> dict[str, pa.DataType]:
    return {
        name: pa.list_(_TYPES[spec.kind]) if spec.is_list else _TYPES[spec.kind]
        for name, spec in settings.items()
    }


_COLUMNS = {
    "runs": {
        "run_id": _TEXT,
        "study": _TEXT,
        "role": _TEXT,
        "label": _TEXT,
        "trial": _INT,
        "twin_id": _TEXT,
        "task_order": _TEXT,
        "tasks": pa.list_(_TEXT),
        "seed": _INT,
        "model_revision": _TEXT,
        "init_adapter": _TEXT,
        "after_run": _TEXT,
        "earlier_tasks": pa.list_(_TEXT),
        "past_id": _TEXT,
        "data_source": _TEXT,
        "caveat": _TEXT,
        "status": _TEXT,
        "error": _TEXT,
        "positions": _INT,
        "ended_at": pa.timestamp("ms", tz="UTC"),
        **_columns_of(BUILT_IN),
        "encoder_revision": _TEXT,
        "extractor_revision": _TEXT,
        "prelude_stage_id": _TEXT,
        "prelude_checksum": _TEXT,
        "method_version": _INT,
        "plugins": pa.list_(_TEXT),
        "task_ids": pa.list_(_TEXT),
        "overlap_rows": pa.list_(_INT),
        "cut_rows": pa.list_(_INT),
        "data_ids": pa.list_(_TEXT),
        "prelude_rows_id": _TEXT,
        "chat_frame": pa.list_(_TEXT),
        "workers": _INT,
        "device": _TEXT,
        **{f"{library}_version": _TEXT for library in LIBRARIES},
    },
    "stages": {
        "run_id": _TEXT,
        "position": _INT,
        "task": _TEXT,
        "stage_id": _TEXT,
        "parent_id": _TEXT,
        "lambda1": _REAL,
        "lambda2": _REAL,
        "rank": _INT,
        "reused": _FLAG,
        "train_seconds": _REAL,
        "eval_seconds": _REAL,
        "overlap": _REAL,
        "update_norm": _REAL,
        "checksum": _TEXT,
        "replayed_rows": _INT,
        "malformed_rows": _INT,
        "added_parameters": _INT,
        "stored_rows": _INT,
        "forecast": _REAL,
        "lambda1_acts": _FLAG,
        "rows_id": _TEXT,
        "processor": _TEXT,
        "precision": _TEXT,
        **_columns_of({name: BUILT_IN[name] for name in EXECUTION}),
        **{f"{library}_version": _TEXT for library in WORKER_LIBRARIES},
    },
    "scores": {
        "run_id": _TEXT,
        "position": _INT,
        "eval_task": _TEXT,
        "split": _TEXT,
        "eval_id": _TEXT,
        "accuracy": _REAL,
        "loss": _REAL,
        "examples": _INT,
        "invalid": _REAL,
        "stage_id": _TEXT,
        "metric": _TEXT,
        "most_common": _REAL,
    },
    "steps": {
        "stage_id": _TEXT,
        "step": _INT,
        "cross_entropy": _REAL,
        "orthogonality": _REAL,
        "size": _REAL,
        "grad_norm": _REAL,
    },
    "answers": {
        "stage_id": _TEXT,
        "eval_id": _TEXT,
        "eval_task": _TEXT,
        "split": _TEXT,
        "example_id": _INT,
        "correct": _FLAG,
        "loss": _REAL,
        "valid": _FLAG,
        "score": _REAL,
        "prediction": _TEXT,
    },
    "watched": {
        "run_id": _TEXT,
        "position": _INT,
        "eval_task": _TEXT,
        "subject": _TEXT,
        "eval_id": _TEXT,
        "accuracy": _REAL,
        "loss": _REAL,
        "examples": _INT,
        "stage_id": _TEXT,
    },
    "forecasts": {
        "run_id": _TEXT,
        "position": _INT,
        "eval_task": _TEXT,
        "nats": _REAL,
        "points": _REAL,
    },
    "drift": {
        "stage_id": _TEXT,
        "eval_id": _TEXT,
        "eval_task": _TEXT,
        "split": _TEXT,
        "stack": _TEXT,
        "layer": _INT,
        "drift": _REAL,
    },
    "internals": {
        "stage_id": _TEXT,
        "eval_id": _TEXT,
        "eval_task": _TEXT,
        "split": _TEXT,
        "measure": _TEXT,
        "layer": _TEXT,
        "part": _INT,
        "value": _REAL,
    },
    "curriculum": {
        "run_id": _TEXT,
        "step": _INT,
        "position": _INT,
        "task": _TEXT,
        "progress": _REAL,
        "novelty": _REAL,
        "accuracy": _REAL,
        "needed": _REAL,
        "result": _TEXT,
    },
}
SCHEMAS = {name: pa.schema(columns) for name, columns in _COLUMNS.items()}


_FORMAT_NOTE = "olora_ray_format"
_SEAL = b"crc32 of the other bytes: "


def name_of(table: str, part: str) -> str:
    return f"tables/{table}/{part}.parquet"


def list_parts(files: Files, table: str) -> list[str]:
    """List the files of a table, each by the name that `read_part` takes."""
    folder = f"tables/{table}/"
    names = [name for name in files.sizes(folder[:-1]) if name.endswith(".parquet")]
    return [name.removeprefix(folder).removesuffix(".parquet") for name in names]


def write_part(
    files: Files, table: str, part: str, rows: pa.Table, notes: Mapping[str, str] | None = None
) -> None:
    """Write one file of a table. `notes` go into its metadata."""
    schema = rows.schema.with_metadata({_FORMAT_NOTE: str(FORMAT), **(notes or {})})
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        writer.write_table(rows.cast(schema))
        writer.add_key_value_metadata({"olora_ray_seal": _SEAL + b"00000000"})
    files.write(name_of(table, part), _sealed(buffer.getvalue().to_pybytes()))


def read_part(
    files: Files, table: str, part: str, columns: list[str] | None = None
) -> tuple[pa.Table, dict[str, str]] | None:
    """Read one file's rows and notes in today's format. None means missing or damaged.

    Args:
        columns: read only these, as far as the file has them.
    """
    if (stored := _read_as_stored(files, table, part, columns)) is None:
        return None
    rows, notes = stored
    if migrations.changes_table(table, version := int(notes.pop(_FORMAT_NOTE))):
        rows = migrations.upgraded_rows(table, rows, version, partial(_stored_runs, files, part))
        if columns is not None:
            rows = rows.select([name for name in columns if name in rows.column_names])
    return rows, notes


def _read_as_stored(
    files: Files, table: str, part: str, columns: list[str] | None = None
) -> tuple[pa.Table, dict[str, str]] | None:
    name = name_of(table, part)
    content = files.read(name)
    if content is None or content != _sealed(content):
        return None
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        metadata = file.schema_arrow.metadata or {}
        notes = {key.decode(): value.decode() for key, value in metadata.items()}
        version = int(notes[_FORMAT_NOTE])
        check_format(version, files.describe(name))
        # An upgrade may look at any column.
        is_older = migrations.changes_table(table, version)
        return file.read(None if is_older else columns, use_threads=False), notes
    except (pa.ArrowException, OSError, ValueError, KeyError):
        return None


def _stored_runs(files: Files, part: str) -> list[dict[str, Any]]:
    stored = _read_as_stored(files, "runs", part)
    return list(stored[0].to_pylist()) if stored else []


def is_damaged(files: Files, table: str, part: str) -> bool:
    content = files.read(name_of(table, part))
    if content is not None and _SEAL in content:  # The checksum is quicker than parsing.
        return content != _sealed(content)
    return content is not None and read_part(files, table, part) is None


def _sealed(content: bytes) -> bytes:
    """Fill in a file's checksum. Parquet's own checksums leave out the footer."""
    before, seal, after = content.rpartition(_SEAL)
    if not seal:  # Another program has saved it anew.
        return content
    return b"%b%b%08x%b" % (before, seal, zlib.crc32(before + after[8:]), after[8:])


def from_rows(table: str, rows: list[dict[str, Any]]) -> pa.Table:
    """Make a table, with null where a row lacks a column. Plug-ins' settings add to `runs`."""
    added = (
        _columns_of({name: SETTINGS[name] for name in COMPONENT_SETTINGS})
        if table == "runs"
        else {}
    )
    return pa.Table.from_pylist(rows, schema=pa.schema(_COLUMNS[table] | added))


def from_columns(table: str, count: int, **columns: Any) -> pa.Table:
    """Make a table. A string or None stands for `count` copies of itself."""
    schema = SCHEMAS[table]
    arrays = [
        pa.repeat(pa.scalar(values, field.type), count)
        if isinstance(values := columns[field.name], str | None)
        else pa.array(values).cast(field.type)
        for field in schema
    ]
    return pa.table(arrays, schema=schema)
