"""The script that runs the study of docs/findings.md."""

import subprocess
from pathlib import Path

FINDINGS = Path(__file__).parents[2] / "findings"


def test_the_script_can_run_every_published_study(store, tmp_path):
    (python := tmp_path / "python").write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    script = ["/bin/sh", FINDINGS / "study.sh", "--preset", "demo", "--dry-run"]
    calls = subprocess.check_output(script, env={"PATH": str(tmp_path)}, text=True).splitlines()
    output = "".join(store(call.removeprefix("-m olora_ray.")) for call in calls)
    studies = [path.stem for path in FINDINGS.glob("constraints/tables/runs/*.parquet")]
    assert output.count("Stages to train: ") == len(calls) >= len(studies) > 0
    assert [study for study in studies if f"Study {study}, in " not in output] == []
