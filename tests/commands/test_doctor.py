import re
from contextlib import ExitStack

import pytest
import torch

from olora_ray.engine import statistics
from olora_ray.execution.layout import Node
from olora_ray.execution.ray import probe
from olora_ray.execution.ray.backend import RayBackend
from olora_ray.utils.errors import StudyError
from tests.plugins.files import saved

MEASURE = statistics.measure
DOCTOR = "doctor --preset demo --tasks CB,RTE,QQP"


def test_it_passes_measures_and_leaves_nothing(store):
    said = store(DOCTOR, "--set", "lambda1=[0,1,2]")
    passed = re.findall(r"^ok +(second task|\w+)", said, re.MULTILINE)
    assert passed == ["devices", "collectives", "versions", "results", "second task", "stage"]
    assert re.search(r"on RTE, a group trains [\d,]+ tokens a second", said)
    assert re.search(r"Hours: (under|about) \d", said)
    assert not any(store.path.iterdir())


@pytest.mark.parametrize(
    ("node", "cause"),
    [(probe.versions() | {"torch": "1.0"}, "torch on far is 1.0"), (None, "far cannot run")],
)
def test_a_node_that_differs_fails_with_the_remedy(store, monkeypatch, node, cause):
    monkeypatch.setattr(RayBackend, "on_every_node", lambda *_: {"far": node})
    said = store(DOCTOR, status=1)
    assert cause in said
    assert "pip install" in said
    assert "not ready: see versions." in said


def test_a_preset_for_gpus_fails_where_there_is_none(store):
    assert "Ray sees no GPU" in store("doctor --preset paper", status=1)


def test_a_fault_that_only_a_second_task_meets_is_found(store, tmp_path):
    source = """
        from olora_ray.engine import statistics

        statistics.measure = lambda *_: 1 / 0
    """
    try:
        said = store(DOCTOR, "--plugin", saved(tmp_path / "broken.py", source), status=1)
    finally:
        statistics.measure = MEASURE
    assert "ZeroDivisionError" in said
    assert "not ready: see second task." in said


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's GPU")
def test_a_gpu_that_torch_cannot_use_is_named_with_the_build_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(RayBackend, "nodes", [Node(cpus=1, gpus=1)])
    backend = RayBackend(ExitStack())
    backend._is_private = True
    with pytest.raises(StudyError, match=r"(?s)cannot use the GPU.*driver 580.*cu126"):
        _ = backend.has_fast_bf16
