import re
from contextlib import ExitStack

import pytest
import torch

from olora_ray import analysis
from olora_ray.execution.layout import Node
from olora_ray.execution.ray import probe
from olora_ray.execution.ray.backend import RayBackend
from olora_ray.store.files import Files
from olora_ray.utils.errors import StudyError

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


def test_it_tries_kfac_on_a_second_task_whatever_the_method(store, monkeypatch):
    delete = Files.delete_folder
    monkeypatch.setattr(Files, "delete_folder", lambda f, n: ".doctor" in n or delete(f, n))
    store(DOCTOR, "--method", "l2p", "--set", "top_k=2")
    (scratch,) = store.path.glob(".doctor*")
    results = analysis.load(scratch)
    assert set(results.runs.method) == {"olora", "l2p"}
    second = results.stages.query("position == 2")
    assert second.constraint.tolist() == ["kfac"]
    assert results.details("steps", second).orthogonality.iloc[-1] > 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch can use this machine's GPU")
def test_a_gpu_that_torch_cannot_use_is_named_with_the_build_to_install(monkeypatch):
    monkeypatch.setattr(RayBackend, "nodes", [Node(cpus=1, gpus=1)])
    backend = RayBackend(ExitStack())
    backend._is_private = True
    with pytest.raises(StudyError, match=r"(?s)cannot use the GPU.*driver 580.*cu126"):
        _ = backend.has_fast_bf16
