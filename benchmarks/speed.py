"""Time the engine against the authors' recipe and a tuned peer, taking turns task by task."""

import argparse
import math
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch

from benchmarks import meters
from benchmarks.baseline import Baseline
from benchmarks.peer import Peer
from benchmarks.workload import (
    DEVICE,
    SETTINGS,
    TASKS,
    Workload,
    parser_for,
    stage,
    workload_of,
)
from olora_ray.backbone.cpu import cpu_capabilities
from olora_ray.backbone.model import has_fast_bf16
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.settings.declarations import Precision

POSITION = 8  # the middle of a 15-task order
RIVALS = {"authors": Baseline, "tuned": Peer}
Name = tuple[str, Precision, int]
"""A contender, its precision and, for the tuned peer, its batch size."""


class Side:
    """One contender. Each has a process, so that memory and allocator settings are its own."""

    current: "Side"

    def __init__(self, name: Name, job: str, workload: Workload, args: argparse.Namespace) -> None:
        Side.current = self
        kind, precision, size = name
        self._job, self._workload = job, workload
        self._sizes = [size] if size else []
        self._peer_tokens = args.peer_tokens
        self._engine = workload.engine(precision, token_budget=args.token_budget)
        network = self._engine.after([]).network if kind == "engine" else workload.network()
        self._config = network.config
        self._history = workload.history(network, POSITION - 1)
        parts = network, workload.tokenizer(), self._history, SETTINGS, precision, DEVICE
        self._rival = RIVALS[kind](*parts) if kind in RIVALS else None

    @staticmethod
    def run(examples: Examples) -> tuple[float, list[bool], float, float]:
        """Do the job. Returns its seconds, which rows were right, its operations and peak MiB."""
        self = Side.current
        training = self._job == "training"
        try:
            seconds, right = meters.timed(self._train if training else self._score, examples)
        except torch.OutOfMemoryError:  # A batch size that is too large loses.
            seconds, right = math.inf, []
        meters.give_back_memory()  # The contenders of T5-large would not fit side by side.
        operations = meters.operations(self._config, examples, training)
        return seconds, right, operations, meters.mebibytes("peak")

    def _train(self, examples: Examples) -> list[bool]:
        if isinstance(self._rival, Peer):
            self._rival.train(examples, self._sizes[0], self._peer_tokens)
        elif self._rival:
            self._rival.train(examples)
        else:
            self._engine.train(self._history, stage(POSITION), examples)
        return []

    def _score(self, examples: Examples) -> list[bool]:
        limit = self._workload.max_new_tokens(examples)
        if self._rival:
            return self._rival.score(examples, limit, *self._sizes)
        how = Evaluation("task", "test", "rows", max_new_tokens=limit)
        return list(self._engine.score(self._history, examples, how).correct)


@dataclass
class Record:
    """What one contender has measured."""

    seconds: Any
    """An array of the seconds by (round, task)."""
    right: list[bool] = field(default_factory=list)
    operations: float = 0.0
    peak: float = 0.0


def race(job: str, workload: Workload, args: argparse.Namespace) -> None:
    """Time every contender on one job, and print how the engine compares."""
    part, count = ("train", args.train_rows) if job == "training" else ("test", args.score_rows)
    names = [
        (kind, precision, size)
        for precision in args.precision
        for kind in (*args.against, "engine")
        for size in (args.sizes if kind == "tuned" else [0])
    ]
    records = {name: Record(np.zeros((args.rounds, len(args.tasks)))) for name in names}
    rates = defaultdict(list)
    tokens = 0
    with ExitStack() as stack:
        sides = {
            name: stack.enter_context(
                ProcessPoolExecutor(1, get_context("spawn"), Side, (name, job, workload, args))
            )
            for name in names
        }
        warm_up = workload.examples("SST-2", part, 2)
        for started in [side.submit(Side.run, warm_up) for side in sides.values()]:
            started.result()
        for lap, column in np.ndindex(args.rounds, len(args.tasks)):
            examples = workload.examples(args.tasks[column], part, count, args.seed + lap)
            tokens += examples.tokens
            for name in names if (lap + column) % 2 else reversed(names):
                record = records[name]
                seconds, right, operations, record.peak = (
                    sides[name].submit(Side.run, examples).result()
                )
                record.seconds[lap, column] = seconds
                record.right += right
                record.operations += operations
            for precision in args.precision:
                rates[precision].append(meters.product_rate(precision))
    print(
        f"\n{job}: {args.rounds} rounds × {len(args.tasks)} tasks × {count} rows, {tokens} tokens"
    )
    for (kind, precision, size), record in records.items():
        total, rate = record.seconds.sum(), statistics.median(rates[precision])
        print(
            f"  {kind:7} {precision} {size or '':3}: {total:6.1f} s, "
            f"{tokens / total:6.0f} tokens/s, peak {record.peak:5.0f} MiB, "
            f"{record.operations / total / rate:4.0%} of {rate / 1e9:.0f} GFLOP/s"
        )
    ours = best(records, "engine", by_task=False)
    for kind in args.against:
        print(f"  the engine against {kind}, each in its best precision")
        compare(ours, best(records, kind, by_task=kind == "tuned"), args.tasks)


def best(records: dict[Name, Record], kind: str, *, by_task: bool) -> Record:
    """Return a contender's fastest record. With `by_task`, each task takes its best batch size."""
    own = [record for name, record in records.items() if name[0] == kind]
    fastest = min(own, key=lambda record: record.seconds.sum())
    if not by_task:
        return fastest
    picks = np.argmin([record.seconds.sum(axis=0) for record in own], axis=0)
    seconds = np.column_stack([own[pick].seconds[:, task] for task, pick in enumerate(picks)])
    return replace(fastest, seconds=seconds)


def compare(ours: Record, theirs: Record, tasks: list[str]) -> None:
    by_round, by_task = (theirs.seconds.sum(axis) / ours.seconds.sum(axis) for axis in (1, 0))
    print(f"    speed ratio {theirs.seconds.sum() / ours.seconds.sum():.2f}")
    print(f"    by round    {meters.spread(list(by_round))}")
    print(f"    by task     {meters.spread(list(by_task))}")
    print("               ", ", ".join(f"{t} {r:.1f}" for t, r in zip(tasks, by_task, strict=True)))
    print(f"    peak memory ratio {ours.peak / theirs.peak:.2f}", flush=True)
    if ours.right:
        same = np.equal(ours.right, theirs.right).sum()
        print(f"    same verdict on {same} of {len(ours.right)} rows; {sum(ours.right)} are right")


def main() -> None:
    jobs = ["training", "scoring"]
    gpu = DEVICE.type == "cuda"
    has_bf16 = has_fast_bf16(DEVICE) if gpu else cpu_capabilities().get("avx512_bf16")
    native = ["fp32", "bf16"] if has_bf16 else ["fp32"]
    parser = parser_for(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, metavar="TASK")
    parser.add_argument("--precision", nargs="+", choices=["fp32", "bf16"], default=native)
    parser.add_argument("--train-rows", type=int, default=256 if gpu else 16, help="a task a round")
    parser.add_argument("--score-rows", type=int, default=256 if gpu else 64, help="a task a round")
    parser.add_argument("--against", nargs="+", choices=RIVALS, default=list(RIVALS))
    sizes = [16, 64] if gpu else [2, 4, 16]
    parser.add_argument("--sizes", nargs="+", type=int, default=sizes, help="the peer's batches")
    parser.add_argument(
        "--peer-tokens", type=int, default=math.inf, help="the most in a training batch of the peer"
    )
    parser.add_argument("--rounds", type=int, default=2, help="each draws its own rows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--token-budget", type=int)
    args = parser.parse_args()
    workload = workload_of(args)
    print(f"{workload}\n{meters.hardware()}", flush=True)
    workload.prepare()
    for job in args.jobs:
        race(job, workload, args)


if __name__ == "__main__":
    main()
