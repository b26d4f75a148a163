"""What studies do to one store over time. One real worker runs in this process, without Ray."""

import json

import pytest

from olora_ray.__main__ import main
from tests.data.folders import folder_of
from tests.studies.lab import lab_in
from tests.studies.months import Months
from tests.studies.stock import LIMIT

SETTINGS = {"scoring": "generate", "max_target_tokens": LIMIT, "batch_size": 4}
ROWS = "text,label\n" + "".join(f"{'a b ' * (n % 4)}{n},{'xy'[n % 2]}\n" for n in range(12))
TEST = "text,label\nb,x\nc a b b a a c,y\na c,y\n"


@pytest.fixture
def lab(tmp_path):
    with lab_in(tmp_path) as found:
        yield found


@pytest.fixture
def months(lab):
    return Months(lab)


@pytest.fixture
def train(lab):
    """Train a model on two tiny tasks, `p` and `q`."""
    files = {
        f"{t}/{part}.csv": rows for t in "pq" for part, rows in (("train", ROWS), ("test", TEST))
    }
    folder_of(lab.data, files)

    def train(model, settings=None, **keywords):
        given = {"tasks": "p,q", "data": lab.data, "model": model} | keywords
        return lab("train", settings=SETTINGS | (settings or {}), **given)

    return train


@pytest.fixture
def ask(lab, capsys):
    """Run a command on the lab's store, and return what it prints."""

    def ask(*words, status=0):
        capsys.readouterr()
        assert main([*words, "--results", str(lab.results)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in words else printed.out + printed.err

    return ask
