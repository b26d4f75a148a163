"""How much two seeds of 15 `kfac` tasks read from their store, against its size.

    python -m benchmarks.reading

One worker runs in this process, so the driver's reads count too. It uses the preset `demo`.
"""

import logging
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tabulate import tabulate

from olora_ray import api
from olora_ray.store.files import Files

SETTINGS = {"constraint": "kfac", "matrix": "diagonal", "statistics_rows": 8}
SETTINGS |= {"train_rows": 16, "validation_rows": 4, "test_rows": 4}
COMMANDS: dict[str, dict[str, Any]] = {
    "train": {},
    "tune": {"strategy": "joint", "trials": 2, "confirm": 0},
}
"""`train` ends one seed before the next. In a trial of `tune`, the seeds take turns."""


def megabytes(command: str) -> tuple[float, float]:
    """Return what a command reads, and what its store then holds."""
    read, sizes = Files.read, []

    def counting(files: Files, name: str) -> bytes | None:
        sizes.append(len((content := read(files, name)) or b""))
        return content

    with tempfile.TemporaryDirectory() as results, patch.object(Files, "read", counting):
        given = {"order": 5, "seed": [1, 2], "preset": "demo", "local": True, "results": results}
        getattr(api, command)(settings=SETTINGS, **given, **COMMANDS[command])
        stored = sum(path.stat().st_size for path in Path(results).rglob("*") if path.is_file())
    return sum(sizes) / 1e6, stored / 1e6


def main() -> None:
    logging.disable(logging.WARNING)
    sizes = {command: megabytes(command) for command in COMMANDS}
    rows = [[command, read, stored, read / stored] for command, (read, stored) in sizes.items()]
    print(tabulate(rows, ["command", "MB read", "MB stored", "ratio"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
