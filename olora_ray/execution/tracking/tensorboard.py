"""Event files in `studies/STUDY/tensorboard/`, one for each stage of each run."""

import json
import re
import tempfile
from pathlib import Path

from tensorboardX import SummaryWriter

from olora_ray.execution.tracking.base import Points, RunInfo


class TensorBoardRun:
    """A run's folder of event files."""

    def __init__(self, info: RunInfo) -> None:
        self._info = info
        self._has_settings = False
        name = re.sub(r"[^\w=.-]+", "_", info.name)[:100]
        self._folder = f"studies/{info.study}/tensorboard/{name}-{info.run_id}"

    def log(self, position: int, points: Points) -> None:
        """Write a new event file for the stage, since a bucket's files cannot be appended to."""
        with tempfile.TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                if not self._has_settings:
                    lines = (f"    {k}: {json.dumps(v)}" for k, v in self._info.config.items())
                    writer.add_text("settings", "\n".join(lines), 0)
                    self._has_settings = True
                for step, values in points.items():
                    for name, value in values.items():
                        writer.add_scalar(name, value, step)
            (events,) = Path(scratch).iterdir()
            name = f"{self._folder}/events.out.tfevents.{position:04}"
            self._info.files.write(name, events.read_bytes())

    def finish(self, *, failed: bool) -> None:
        """Do nothing: TensorBoard keeps no state of a run."""
