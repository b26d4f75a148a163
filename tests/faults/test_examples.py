"""The examples, copied out of the checkout and run as a user would."""

import os
import shutil
import sys

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from benchmarks.local_cluster import RAY, LocalCluster, free_port, until
from tests.plugins.files import EXAMPLES

pytestmark = pytest.mark.slow


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(EXAMPLES, tmp_path / "mine")


def test_the_notebook_searches_plots_and_can_start_ray_again(mine, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(EXAMPLES.parent), *sys.path]))
    notebook = nbformat.read(mine / "search.ipynb", as_version=4)
    again = """
import ray
from contextlib import ExitStack
from olora_ray.execution.ray.private import PrivateRay
with ExitStack() as cleanup:
    PrivateRay(cleanup).join()
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""
    notebook.cells.append(nbformat.v4.new_code_cell(again))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": mine}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    text = "".join(output.get("text", "") for output in outputs)
    assert "trial 2 (constant)" in text
    assert any("image/png" in output.get("data", {}) for output in outputs)
    runs = pd.read_parquet(mine / "results/tables/runs")
    assert "failed" not in set(runs.status)
    tags = {tag.partition("@")[0] for tags in runs.plugins for tag in tags}
    assert tags == {"constraint output_change", "method averaged"}


def test_a_constraint_reaches_two_nodes_that_have_no_copy_of_it(mine, tmp_path):
    address = f"http://127.0.0.1:{(port := free_port())}"
    with LocalCluster("--include-dashboard=true", f"--dashboard-port={port}") as head:
        for _ in range(2):
            head.add_node(cpus=1)
        job = head.start(
            *(*RAY, "job", "submit", f"--address={address}", "--", sys.executable),
            *("-m", "olora_ray.train", "--preset", "demo", "--tasks", "CB,RTE", "--workers", "2"),
            *("--plugin", str(mine / "output_change.py"), "--set", "constraint=output_change"),
            *("--set", "train_rows=32", "--results", str(tmp_path / "results")),
        )
        until(lambda: "Preset demo" in head.output(job) or job.poll() is not None, "the driver")
        assert not head.workers()
        shutil.rmtree(mine)
        assert job.wait(400) == 0, head.output(job)
    (run,) = pd.read_parquet(tmp_path / "results/tables/runs").itertuples()
    assert (run.status, run.workers) == ("complete", 2)
    stages = pd.read_parquet(tmp_path / "results/tables/stages")
    steps = stages.merge(pd.read_parquet(tmp_path / "results/tables/steps"))
    assert (steps.groupby("position").orthogonality.max() > 0).tolist() == [False, True]
