"""Stage ids and automatic study names that released versions gave. Never change one: add more."""

import json
import re
import shlex
from pathlib import Path

import pytest

from olora_ray.__main__ import main
from olora_ray.recipe import Stage

GOLDEN = json.loads(Path(__file__).with_name("ids.json").read_text())
FEW_ROWS = "--preset demo --set train_rows=8 --set validation_rows=4 --set test_rows=4 --dry-run"


@pytest.mark.parametrize("command", GOLDEN)
def test_a_command_keeps_its_study_name_and_stage_ids(command, monkeypatch, capsys):
    planned, make = set(), Stage.__init__

    def note(self, *values, **named):
        make(self, *values, **named)
        planned.add(self.id)

    monkeypatch.setattr(Stage, "__init__", note)
    assert main(shlex.split(f"{command} {FEW_ROWS}")) == 0
    name = re.search(r"Study (\S+),", capsys.readouterr().out)[1]
    assert name == GOLDEN[command]["study"]
    assert planned >= set(GOLDEN[command]["stages"].split())
