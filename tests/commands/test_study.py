"""The script that runs the study of docs/results/findings.md."""

import os
import subprocess
from pathlib import Path

FINDINGS = Path(__file__).parents[2] / "findings"


def test_the_script_can_run_every_published_study(store, tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    script = ["/bin/sh", FINDINGS / "study.sh", "--preset", "demo", "--dry-run"]
    path = {"PATH": f"{tmp_path}:{os.defpath}"}
    calls = subprocess.check_output(script, env=path, text=True).splitlines()
    output = "".join(store(call.removeprefix("-m olora_ray.")) for call in calls)
    folders = "constraints", "kinds", "orders"
    studies = [file.stem for name in folders for file in FINDINGS.glob(f"{name}/tables/runs/*")]
    assert output.count("Stages to train: ") == len(calls) >= len(studies) > 0
    assert [study for study in studies if f"Study {study}, in " not in output] == []
