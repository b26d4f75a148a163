"""Check that cost does not grow with the position in an order, or faster than the rows."""

import argparse
import gc
import os
from dataclasses import replace

import numpy as np
import torch.distributed as dist
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks import meters
from benchmarks.workload import DEVICE, TASKS, Workload, parser_for, stage, workload_of
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.methods.base import State

TASK = "SST-2"  # Its rows are the shortest, so fixed costs show the most.


def position(workload: Workload, args: argparse.Namespace) -> None:
    """Compare a step at task 100 with one at task 2.

    A step is the time between two updates, so it includes the penalties and no set-up.
    """
    engine = workload.engine(args.precision)
    history = workload.history(engine.after([]).network, 99)
    rows = workload.examples(TASK, "train", 64)
    updates: list[float] = []
    steps, stages = np.zeros((2, args.rounds, 2))
    with register_optimizer_step_post_hook(lambda *_: updates.append(meters.now())):
        for lap, side in np.ndindex(args.rounds, 2):
            side ^= lap % 2  # The two sides take turns to go first.
            place = (2, 100)[side]
            work = history[: place - 1], stage(place, epochs=2), rows
            stages[lap, side], _ = meters.timed(engine.train, *work)
            steps[lap, side] = updates[-1] - updates[-2]
    print(f"step at task 100 / step at task 2: {meters.spread(list(steps[:, 1] / steps[:, 0]))}")
    extra = (stages - 2 * steps) @ [-1, 1] / steps[:, 0]
    print(f"further work once a stage at task 100, in steps: {meters.spread(list(extra), 1)}")


def rows(workload: Workload, args: argparse.Namespace) -> None:
    """Compare the time of 320 rows with that of 32, in training and in scoring."""
    engine = workload.engine(args.precision)
    history = workload.history(engine.after([]).network, 1)
    few = workload.examples(TASK, "train", 32)
    many = Examples(tuple(range(320)), few.sources * 10, few.targets * 10, few.answers * 10)
    how = Evaluation(TASK, "test", "", max_new_tokens=workload.max_new_tokens(few))
    jobs = {
        "training": lambda examples: engine.train(history, stage(2, batch_size=32), examples),
        "scoring": lambda examples: engine.score(history, examples, how),
    }
    for job, work in jobs.items():
        work(few)
        ratios = []
        for _ in range(args.rounds):
            before, long, after = (meters.timed(work, x)[0] for x in (few, many, few))
            ratios.append(2 * long / (before + after))
        print(f"{job} 320 rows / 32 rows: {meters.spread(ratios, 1)}")


def memory(workload: Workload, args: argparse.Namespace) -> None:
    """Watch the memory while one worker learns and scores 200 stages, in runs of 15 tasks."""
    if args.backend == "deepspeed":
        os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        backend = "nccl" if DEVICE.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)
    engine = workload.engine(args.precision, backend=args.backend)
    history: list[State] = []
    for done in range(1, 201):
        task = TASKS[len(history)]
        examples = workload.examples(task, "train", 8, done)
        current = replace(stage(len(history) + 1, rank=(4, 8, 16)[done % 3]), seed=done)
        learned = engine.train(history, current, examples).learned
        assert learned is not None
        history.append(learned.state)
        limit = workload.max_new_tokens(examples)
        engine.score(history, examples, Evaluation(task, "test", "", max_new_tokens=limit))
        if len(history) == len(TASKS):
            history = []
        if done % 25 == 0:
            used, objects = meters.mebibytes("now"), len(gc.get_objects())
            print(f"after {done} stages: {used:.0f} MiB, {objects} objects", flush=True)
    if dist.is_initialized():
        dist.destroy_process_group()


def main() -> None:
    checks = {check.__name__: check for check in (position, rows, memory)}
    parser = parser_for(__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument(
        "--backend", choices=["torch", "deepspeed"], default="torch", help="for `memory`"
    )
    args = parser.parse_args()
    workload = workload_of(args)
    print(f"{workload}\n{meters.hardware()}", flush=True)
    workload.prepare()
    for name in args.checks:
        checks[name](workload, args)


if __name__ == "__main__":
    main()
