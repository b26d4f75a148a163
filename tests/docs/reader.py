"""Follow a page of the manual as a reader would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def as_script(page):
    """Join a page's shell blocks. A Python block is saved under the name in its first line."""
    lines = ["set -euo pipefail"]
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page):
        if language == "sh":
            lines.append(code)
        elif language == "python":
            name = re.match(r"# (\w+\.py)\n", code)[1]
            lines.append(f"cat > {name} <<'END_OF_FILE'\n{code}END_OF_FILE")
    return "\n".join(lines)


def follow(page, checkout):
    """Run a page's commands beside a copy of the examples, and return what they print."""
    shutil.copytree(ROOT / "examples", checkout / "examples")
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(ROOT),
        "HF_HUB_OFFLINE": "1",  # The pages promise that nothing is downloaded.
    }
    script = as_script((ROOT / page).read_text())
    done = subprocess.run(
        ["bash", "-c", script], cwd=checkout, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
