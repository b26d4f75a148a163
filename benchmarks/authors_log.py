"""Train as the O-LoRA authors did, and compare our losses with those of their own log.

T5-large learns yelp and then amazon, the first two tasks of order 6, with the published recipe.
The exit status is 1 if a mean over ten steps is more than 15% from theirs.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.workload import DEVICE
from olora_ray.backbone.loading import load
from olora_ray.backbone.team import Team
from olora_ray.data.sources import Downloaded, Source, open_source
from olora_ray.data.tokens import tokenise
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.engine.batching import TokenBudget
from olora_ray.engine.training import train_stage
from olora_ray.methods.base import State
from olora_ray.methods.olora import OLoRA
from olora_ray.settings.declarations import Execution, PromptSettings, StageSettings

LOGGED = {
    "yelp": (4.2316, 0.5644, 0.4671, 0.4253),
    "amazon": (24.4703, 12.6836, 8.5484, 6.2012),
}
"""The mean loss of every ten steps, penalty included, in the authors' log of order 6."""

SETTINGS = StageSettings(lambda1=0.5)
STEPS_A_LINE = 10
TOLERANCE = 0.15


class AsReleased(OLoRA):
    """O-LoRA under the release's scheduler, which gives the second step a learning rate of 0.

    DeepSpeed's `WarmupLR` warms up for at least two steps. In version 0.10 it first sets the rate
    after step 1, so the 0 that it starts from falls on step 2.
    """

    def optimizer(self, parameters: list[nn.Parameter], rate: float) -> torch.optim.Optimizer:
        optimizer = super().optimizer(parameters, rate)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: float(done != 1))
        optimizer.register_step_post_hook(lambda *_: scheduler.step())
        return optimizer


def rows_of(source: Source, task: str, count: int, tokenizer: Any, seed: int) -> Examples:
    """Sample training rows, and cut long prompts at their end, as the release does."""
    rows = source.rows(task, "train")
    if len(rows) < count:
        raise SystemExit(f"{task} has {len(rows):,} training rows, and these steps need {count:,}.")
    sample = [rows[row] for row in np.random.default_rng(seed).permutation(len(rows))[:count]]
    return tokenise(source.task(task), sample, tokenizer, PromptSettings(truncation="tail"))


def compare(task: str, losses: np.ndarray) -> bool:
    """Print our means beside the authors', and return whether all are within the tolerance."""
    means = losses.reshape(-1, STEPS_A_LINE).mean(axis=1)
    gaps = means / LOGGED[task][: len(means)] - 1
    print(f"{task}, each step:", " ".join(f"{loss:.2f}" for loss in losses))
    for line, (ours, gap) in enumerate(zip(means, gaps, strict=True)):
        steps = f"{line * STEPS_A_LINE + 1} to {(line + 1) * STEPS_A_LINE}"
        print(f"{task}, steps {steps}: {ours:.2f} against {LOGGED[task][line]:.2f} ({gap:+.0%})")
    return bool((abs(gaps) <= TOLERANCE).all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a benchmark folder (default: download it)")
    parser.add_argument("--model", default="google-t5/t5-large", help="the log is T5-large's")
    parser.add_argument("--steps", type=int, choices=(10, 20, 30, 40), default=20, help="a task")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    source = open_source(args.data) if args.data else Downloaded()
    model = load(ModelSpec(args.model, "main"), DEVICE)
    method, budget = AsReleased(model, Team(DEVICE)), TokenBudget.for_device(DEVICE, 1024)
    history, agrees = list[State](), []
    for position, task in enumerate(LOGGED, start=1):
        rows = rows_of(source, task, args.steps * SETTINGS.batch_size, model.tokenizer, args.seed)
        stage = Stage(task, "", position, task, args.seed, rows.id, SETTINGS)
        trained = train_stage(method, history, stage, rows, Execution(backend="torch"), budget)
        if trained.learned is None:
            raise SystemExit(f"Training diverged on {task}.")
        history.append(trained.learned.state)
        cross_entropy, orthogonality = trained.steps.T[:2]
        agrees.append(compare(task, cross_entropy + SETTINGS.lambda1 * orthogonality))
        print(f"{task}, mean cross-entropy alone: {cross_entropy.mean():.2f}", flush=True)
    sys.exit(0 if all(agrees) else 1)


if __name__ == "__main__":
    main()
