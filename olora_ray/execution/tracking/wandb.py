"""Weights & Biases, set up by its own `WANDB_*` variables. A study is a group of runs."""

import os

import wandb

from olora_ray.execution.tracking.base import Points, RunInfo


class WandbRun:
    """A run in W&B."""

    def __init__(self, info: RunInfo) -> None:
        # W&B's default, the working directory, is deleted when a Ray job ends.
        folder = info.files.path(f"studies/{info.study}") if info.files.is_local else None
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "olora-ray"),
            dir=os.environ.get("WANDB_DIR", folder),
            group=info.study,
            id=info.run_id,
            name=info.name,
            config=info.config,
            resume="allow",
            reinit="create_new",
            # The driver's console and hardware say nothing about a run.
            settings=wandb.Settings(silent=True, console="off", x_disable_stats=True),
        )
        self._first_new_step = self._run.step

    def log(self, position: int, points: Points) -> None:
        for step, values in points.items():
            if step >= self._first_new_step:
                self._run.log(values, step=step, commit=True)

    def finish(self, *, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))
