"""The GPU checks, on a stand-in. It changes torch for good, so it gets a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

_AFTERWARDS = """
import sys, pytest, torch
sys.modules.update(dict.fromkeys(["pydantic", "ray", "pyarrow", "optuna"]))  # It needs none.
from benchmarks import device, speed
del sys.modules["pydantic"], sys.modules["ray"], sys.modules["pyarrow"]  # DeepSpeed may.
status = device.main()
from benchmarks.standin import DEVICE
for mistake in (lambda x: x + torch.ones(2), lambda x: x.numpy()):
    with pytest.raises((RuntimeError, TypeError)):
        mistake(torch.ones(2, device=DEVICE))
sys.exit(status)
"""


def test_every_check_passes_on_a_device_that_refuses_misplaced_tensors():
    command = [sys.executable, "-c", _AFTERWARDS, "--standin"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("passed ") == 5
