"""A worker reads back nothing that it has trained or measured for a run that is under way."""

import pytest

from olora_ray.store.files import Files

KFAC = {"constraint": "kfac", "statistics_rows": 4, "statistics_rank": 4, "rank": 2}


@pytest.fixture
def tensors_read(monkeypatch):
    read, names = Files.read, []

    def noting(files, name, *others, **named):
        content = read(files, name, *others, **named)
        if content and name.startswith("stages/") and name.endswith(".safetensors"):
            names.append(name)
        return content

    monkeypatch.setattr(Files, "read", noting)
    return names


@pytest.mark.parametrize("command", ["train", "tune"])
def test_two_seeds_on_one_worker_read_no_file_of_tensors_over_and_over(lab, tensors_read, command):
    given = {"tasks": "CB,RTE,COPA,WiC,QQP,SST-2", "seed": [1, 2], "model": "demo-narrow"}
    search = {"trials": 2, "strategy": "joint"} if command == "tune" else {}
    lab(command, settings=KFAC | {"matrix": "diagonal"}, **given | search)
    stored = list(lab.results.glob("stages/*/*.safetensors"))
    assert len(stored) >= 2 * 2 * 6
    assert len(tensors_read) <= len(stored)
