"""The DeepSpeed cases, and the processes that run them: `python -m tests.engine.workers FOLDER`.

A process has one process group for life, so one pair of workers runs all cases, and so does one
lone worker.
"""

import gc
import os
import sys
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.multiprocessing import start_processes

from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Evaluation
from olora_ray.testing import tiny
from tests.engine import scenarios

ZERO = {f"zero{stage}": {"zero_stage": stage} for stage in range(4)}
OFFLOAD = {f"zero{stage}-offload": {"zero_stage": stage, "offload": True} for stage in (1, 2, 3)}
SPLIT = {
    f"zero{stage}-split": {"zero_stage": stage, "token_budget": 20, "gradient_checkpointing": True}
    for stage in (2, 3)
}
LAYOUTS = ZERO | OFFLOAD | SPLIT
MAIN = ("zero2", "zero3")


def scores(new_engine):
    engine = new_engine()
    history = tiny.states(tiny.stream(engine, [tiny.stage()]))
    return engine.score(history, tiny.examples(7), Evaluation("task", "test", "rows")).loss


def short_of_memory(new_engine):
    """Only the first worker runs out."""
    most = 24 if dist.get_rank() == 0 else 10**6
    return scenarios.two_stages(partial(new_engine, partial(scenarios.cramped_model, most)))


CASES = {
    scenarios.two_stages: LAYOUTS,
    scenarios.on_the_demo_model: ["zero1", "zero2"],
    scenarios.in_several_flat_weights: ["zero2"],
    scenarios.diverging: ZERO | OFFLOAD,
    scenarios.large_adapters: ["zero3"],
    scenarios.every_method: MAIN,
    scenarios.with_recipes: ZERO | OFFLOAD,
    scenarios.with_step_hooks: ZERO | OFFLOAD,
    scenarios.with_step_hooks_on_large_adapters: ["zero3"],
    scenarios.around_the_step_hooks: MAIN,
    scenarios.on_all_linear_layers: MAIN,
    scenarios.decoder_only: MAIN,
    scenarios.with_statistics: ZERO,
    scenarios.statistics: MAIN,
    scenarios.in_bf16: MAIN,
    scenarios.unbroken_and_resumed: MAIN,
    scenarios.growth: ZERO,
    scores: MAIN,
    short_of_memory: ["zero2"],
}


def work(index, folder):
    size, rank = [(1, 0), (2, 0), (2, 1)][index]
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    dist.init_process_group("gloo", f"file://{folder}/group{size}", rank=rank, world_size=size)
    team = Team(tiny.CPU, rank, size)
    results = {
        (case.__name__, name): case(
            partial(tiny.engine, team=team, backend="deepspeed", **LAYOUTS[name])
        )
        for case, names in CASES.items()
        for name in names
    }
    torch.save(results, Path(folder) / f"{size}-{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    import olora_ray.engine.zero  # noqa: F401 (once, before the fork)

    gc.freeze()  # Collections then skip the libraries, which makes them quick.
    start_processes(work, (sys.argv[1],), nprocs=3, start_method="fork")
