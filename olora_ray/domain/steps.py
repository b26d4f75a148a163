"""The optimizer steps of a stage: how many there are, their rows, and their learning rates."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from olora_ray.domain.stage import Stage
from olora_ray.settings.declarations import StageSettings

LOGGED = ("cross_entropy", "orthogonality", "size", "grad_norm")
"""What every method logs at each step."""


def steps_per_epoch(settings: StageSettings, rows: int) -> int:
    """Count the steps of one pass through the rows. A last partial batch is a step too."""
    return -(-rows // settings.batch_size)


def step_count(settings: StageSettings, rows: int) -> int:
    """Count all steps. As in transformers' `Trainer`, `max_steps` overrides `epochs`."""
    return settings.max_steps or settings.epochs * steps_per_epoch(settings, rows)


def shuffled_rows(stage: Stage, epoch: int, rows: int) -> NDArray[np.int64]:
    """Return the sequence in which one epoch takes the rows."""
    return np.random.default_rng(stage.seed_for("order", epoch)).permutation(rows)


def global_batches(stage: Stage, rows: int) -> Iterator[NDArray[np.int64]]:
    """Yield the rows of each optimizer step. Every epoch shuffles, and keeps a partial batch."""
    settings, size = stage.settings, stage.settings.batch_size
    for step in range(step_count(settings, rows)):
        epoch, batch = divmod(step, steps_per_epoch(settings, rows))
        if batch == 0:
            order = shuffled_rows(stage, epoch, rows)
        yield order[batch * size : (batch + 1) * size]


def warmup_steps(settings: StageSettings, steps: int) -> int:
    """Round the share up, as transformers does, but leave one step at the full rate."""
    return min(math.ceil(steps * settings.warmup), steps - 1)


def rate_factor(settings: StageSettings, step: int, steps: int) -> float:
    """Return what the learning rate is multiplied by in a step, counted from 0.

    After the warm-up, this equals transformers' schedule of the same name. Its warm-up of w steps
    rises as 0/w, 1/w, …, which wastes the first step, so ours rises as 1/(w+1), 2/(w+1), ….
    """
    warmup = warmup_steps(settings, steps)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    progress = (step - warmup) / (steps - warmup)
    if settings.lr_schedule == "linear":
        return 1 - progress
    if settings.lr_schedule == "cosine":
        return math.cos(math.pi * progress / 2) ** 2  # (1 + cos πp) / 2 would round down to 0.
    return 1.0
