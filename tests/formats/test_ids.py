"""The ids and automatic study names that released versions gave. Never change one: add more.

A run's id hashes its study's name, its last stage and its evaluations. A stage's id hashes its
ancestors, its tokenised rows and its plug-ins' versions. So a few of each pin all the rest.
"""

import json
import shlex
from pathlib import Path

import pytest

from olora_ray.__main__ import main
from olora_ray.domain.ids import statistics_id
from olora_ray.execution.folder import StudyFolder
from olora_ray.runs.planner import Planner
from tests.formats.inputs import write_inputs

PINNED = json.loads(Path(__file__).with_name("ids.json").read_text())
SUPERNI = Path(__file__).parents[3] / "shared/SuperNI"
FEW_ROWS = "--preset demo --set train_rows=8 --set validation_rows=4 --set test_rows=4 --dry-run"


def ids_of(command, monkeypatch):
    """Run a command dry, and collect every name and id that it works out."""
    found = {name: {} for name in ("stages", "runs", "tasks", "statistics", "seeds", "notes")}
    plan, read = Planner.plan, StudyFolder.read

    def noting_plan(planner, run):
        planned = plan(planner, run)
        found["runs"][planned.run_id] = None
        for stage in reversed(planned.stages):
            found["stages"][stage.id] = None
            found["statistics"][statistics_id(stage.settings.statistics)] = None
            found["seeds"][str(stage.seed_for("order", 0))] = None
        found["tasks"][planner.datasets.task(run.order.tasks[-1]).id] = None
        return planned

    def noting_read(folder, name):
        found["notes"][name] = None
        return read(folder, name)

    def noting_folder(folder, files, study, command, identity, *others, **named):
        found.update(study=study, identity=dict(identity))
        make_folder(folder, files, study, command, identity, *others, **named)

    make_folder = StudyFolder.__init__
    monkeypatch.setattr(Planner, "plan", noting_plan)
    monkeypatch.setattr(StudyFolder, "read", noting_read)
    monkeypatch.setattr(StudyFolder, "__init__", noting_folder)
    words = [str(SUPERNI) if word == "SuperNI" else word for word in shlex.split(command)]
    assert main([*words, *FEW_ROWS.split()]) == 0
    return found


@pytest.mark.parametrize("command", PINNED)
def test_a_command_keeps_its_study_name_and_its_ids(command, monkeypatch, tmp_path):
    if "SuperNI" in command and not SUPERNI.is_dir():
        pytest.skip("the SuperNI files are not at hand")
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    found, pinned = ids_of(command, monkeypatch), dict(PINNED[command])
    assert found["study"] == pinned.pop("study")
    assert found["identity"] == pinned.pop("identity")
    for kind, ids in pinned.items():
        assert set(ids.split()) <= set(found[kind]), kind
