"""The Parquet tables: `RESULTS/tables/<name>/*.parquet`.

A file is named for what it holds (a run, a stage, or a stage and an evaluation), so writing
something twice replaces it and no row appears twice.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from olora_ray.store.files import FORMAT, Files, check_format

_TEXT, _INT, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()

LIBRARIES = ("olora_ray", "torch", "transformers", "peft", "deepspeed", "ray", "optuna")

PER_TASK_COLUMNS = {
    "lambda1": _REAL,
    "lambda2": _REAL,
    "rank": _INT,
    "alpha": _REAL,
    "learning_rate": _REAL,
    "epochs": _INT,
    "batch_size": _INT,
    "dropout": _REAL,
    "lora_dropout": _REAL,
    "max_grad_norm": _REAL,
    "constraint": _TEXT,
    "penalty": _TEXT,
    "factor": _TEXT,
    "subspace_rank": _INT,
    "update_norm": _REAL,
    "projection": _TEXT,
    "energy": _REAL,
}
"""In `runs` each is a list with one value per task of the order."""

METHOD_COLUMNS = {
    "trainable": _TEXT,
    "replay_share": _REAL,
    "fisher_rows": _INT,
    "temperature": _REAL,
    "prompt_length": _INT,
    "pool_size": _INT,
    "top_k": _INT,
    "generation_weight": _REAL,
    "reduction": _INT,
    "fusion_epochs": _INT,
    "fusion_rate": _REAL,
    "experts": _INT,
    "router_rank": _INT,
    "capacity": _INT,
    "skills": _INT,
    "memory_rows": _INT,
    "memory_use": _TEXT,
    "retrieval": _TEXT,
    "demonstrations": _INT,
    "statistics_rows": _INT,
    "statistics_rank": _INT,
}
"""Settings that only some methods have. Each has one value for a whole run."""

_COLUMNS = {
    "runs": {
        "run_id": _TEXT,
        "study": _TEXT,
        "role": _TEXT,
        "label": _TEXT,
        "trial": _INT,
        "twin_id": _TEXT,
        "method": _TEXT,
        "task_order": _TEXT,
        "tasks": pa.list_(_TEXT),
        "seed": _INT,
        "model": _TEXT,
        "model_revision": _TEXT,
        "init_adapter": _TEXT,
        "data_source": _TEXT,
        "caveat": _TEXT,
        "status": _TEXT,
        "error": _TEXT,
        "positions": _INT,
        "ended_at": pa.timestamp("ms", tz="UTC"),
        **{name: pa.list_(kind) for name, kind in PER_TASK_COLUMNS.items()},
        "target_modules": pa.list_(_TEXT),
        **METHOD_COLUMNS,
        "encoder": _TEXT,
        "encoder_revision": _TEXT,
        "extractor": _TEXT,
        "extractor_revision": _TEXT,
        "prelude": _TEXT,
        "prelude_stage_id": _TEXT,
        "prelude_checksum": _TEXT,
        "precision": _TEXT,
        "train_rows": _INT,
        "validation_rows": _INT,
        "test_rows": _INT,
        "max_source_tokens": _INT,
        "max_target_tokens": _INT,
        "truncation": _TEXT,
        "name_dataset": _FLAG,
        "matrix": _TEXT,
        "scoring": _TEXT,
        "drift": _FLAG,
        "forecast": _FLAG,
        "watch": pa.list_(_TEXT),
        "watch_rows": _INT,
        "backend": _TEXT,
        "zero_stage": _INT,
        "offload": _FLAG,
        "token_budget": _INT,
        "gradient_checkpointing": _FLAG,
        "workers": _INT,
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


_SEAL = b"crc32 of the other bytes: "


def write_part(
    files: Files, table: str, part: str, rows: pa.Table, notes: Mapping[str, str] | None = None
) -> None:
    """Write one file of a table. `notes` go into its metadata."""
    schema = SCHEMAS[table].with_metadata({"olora_ray_format": str(FORMAT), **(notes or {})})
    buffer = pa.BufferOutputStream()
    with pq.ParquetWriter(buffer, schema, compression="zstd") as writer:
        writer.write_table(rows.cast(schema))
        writer.add_key_value_metadata({"olora_ray_seal": _SEAL + b"00000000"})
    files.write(f"tables/{table}/{part}.parquet", _sealed(buffer.getvalue().to_pybytes()))


def read_part(files: Files, table: str, part: str) -> tuple[pa.Table, dict[str, str]] | None:
    """One file's rows and notes, or None if it is missing or damaged."""
    name = f"tables/{table}/{part}.parquet"
    content = files.read(name)
    if content is None or content != _sealed(content):
        return None
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        rows = file.read(use_threads=False)
        notes = {key.decode(): value.decode() for key, value in rows.schema.metadata.items()}
        version = int(notes["olora_ray_format"])
    except (pa.ArrowException, OSError, ValueError, KeyError):
        return None
    check_format(version, files.describe(name))
    return rows, notes


def is_damaged(files: Files, table: str, part: str) -> bool:
    return read_part(files, table, part) is None and files.exists(f"tables/{table}/{part}.parquet")


def _sealed(content: bytes) -> bytes:
    """A file with its checksum filled in. Parquet's own checksums leave out the footer."""
    before, seal, after = content.rpartition(_SEAL)
    if not seal:  # Another program has saved it anew.
        return content
    return b"%b%b%08x%b" % (before, seal, zlib.crc32(before + after[8:]), after[8:])


def from_rows(table: str, rows: list[dict[str, Any]]) -> pa.Table:
    """Columns that a row leaves out are null."""
    return pa.Table.from_pylist(rows, schema=SCHEMAS[table])


def from_columns(table: str, count: int, **columns: Any) -> pa.Table:
    """A string or None stands for `count` copies of itself."""
    schema = SCHEMAS[table]
    arrays = [
        pa.repeat(pa.scalar(values, field.type), count)
        if isinstance(values := columns[field.name], str | None)
        else pa.array(values).cast(field.type)
        for field in schema
    ]
    return pa.table(arrays, schema=schema)
