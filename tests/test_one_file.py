"""A new built-in setting, constraint or strategy takes one source file, as CONTRIBUTING.md says.

Each case edits one file of a copy of the package, and searches with what it added.
tests/analysis does the same for a table and a figure of the report.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SEARCH = """
import json, sys
from olora_ray import api
rows = {"train_rows": 32, "validation_rows": 8, "test_rows": 8}
given = json.loads(sys.argv[1])
given["settings"] = rows | given.get("settings", {})
study = api.tune(
    tasks="CB,RTE", preset="demo", trials=4, confirm=0, local=True, results="results", **given
)
print(study.results.stages.merge(study.results.runs[["run_id", "label"]]).to_json(orient="records"))
"""
SETTING = """    patience: PerTask[OneTo1000] = setting(3, "An example.")\n"""
CONSTRAINT = """
@constraint("shrink", weight=2.0, settings={"power": 2.0})
def shrink(old, stage):
    return lambda new: new.update().abs().pow(stage.settings.power).sum()
"""
STRATEGY = """
from olora_ray.plugins.registry import strategy

@strategy("corners")
def search(problem, executor):
    problem.evaluate(executor, [dict.fromkeys(problem.dimensions, unit) for unit in (0.0, 1.0)])
"""


@pytest.fixture
def package(tmp_path):
    source = Path(__file__).parents[1] / "olora_ray"
    return shutil.copytree(source, tmp_path / "olora_ray")


def searched_stages(package, **keywords):
    command = [sys.executable, "-c", SEARCH, json.dumps(keywords)]
    printed = subprocess.check_output(command, cwd=package.parent, text=True)
    return json.loads(printed.splitlines()[-1])


def test_a_setting(package):
    file, before = package / "settings/declarations.py", "    own: tuple[tuple[str, Any], ...]"
    file.write_text(file.read_text().replace(before, SETTING + before))
    stages = searched_stages(package, space={"patience": {"choice": [1, 9]}})
    first = {(stage["patience"], stage["stage_id"]) for stage in stages if stage["position"] == 1}
    assert sorted(value for value, _ in first) == [1, 3, 9]


def test_a_constraint(package):
    file = package / "methods/constraints.py"
    file.write_text(file.read_text() + CONSTRAINT)
    stages = searched_stages(package, settings={"constraint": "shrink", "power": 3.0})
    own = [stage for stage in stages if stage["label"] == "constant"]
    assert {(stage["constraint"], stage["power"]) for stage in own} == {("shrink", 3.0)}
    assert 2.0 in {stage["lambda1"] for stage in own}


def test_a_strategy(package):
    (package / "search/strategies/corners.py").write_text(STRATEGY)
    stages = searched_stages(package, strategy="corners", space={"rank": {"choice": [2, 4, 6]}})
    assert {stage["rank"] for stage in stages if stage["label"] == "sample"} == {2, 6}
