import re

import pytest

from olora_ray.execution.ray import probe
from olora_ray.execution.ray.backend import RayBackend

DOCTOR = "doctor --preset demo --tasks CB,RTE,QQP"


def test_it_passes_measures_and_leaves_nothing(store):
    said = store(DOCTOR, "--set", "lambda1=[0,1,2]")
    passed = re.findall(r"^ok +(\w+)", said, re.MULTILINE)
    assert passed == ["devices", "collectives", "versions", "results", "stage"]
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
