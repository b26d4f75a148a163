from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from olora_ray.execution.layout import Node
from olora_ray.execution.opening import open_backend

# A few steps a stage: these tests are about what is run and stored, not about what is learned.
QUICK = ["--set", "train_rows=32", "--set", "validation_rows=12", "--set", "test_rows=12"]


@dataclass
class Store:
    """Calls commands on one results folder, on the shared warm group."""

    path: Path
    capsys: pytest.CaptureFixture

    def __call__(self, command, *flags, status=0, quick=True):
        flags = [*map(str, flags), "--results", str(self.path), "--groups", "1"]
        name, *words = command.split()
        ended = import_module(f"olora_ray.{name}").main([*words, *QUICK * quick, *flags])
        output = self.capsys.readouterr()
        assert ended == status, output
        return output.out + output.err

    def table(self, name):
        return pd.read_parquet(self.path / "tables" / name)

    def written(self):
        """Every file of a stage or a table, and when it was last written."""
        files = [*self.path.glob("stages/*/*"), *self.path.glob("tables/*/*")]
        return {path: path.stat().st_mtime_ns for path in files}


@pytest.fixture(scope="package")
def cluster():
    """One private Ray. Commands that are called in a test share it, and its warm groups."""
    with open_backend() as shared:
        # With more, a worker's threads would spin while the other test process holds a core.
        shared.nodes = [Node(cpus=1)]
        yield shared


@pytest.fixture
def store(cluster, tmp_path, capsys):
    return Store(tmp_path / "results", capsys)


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the page takes longer than a whole study of these."""
    monkeypatch.setattr("olora_ray.analysis.report.render", lambda results: "")
