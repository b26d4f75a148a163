"""What the statistics of the old tasks cost in time, on disk and in accuracy."""

import argparse
from dataclasses import replace

import numpy as np
import safetensors.torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks import meters
from benchmarks.workload import (
    SETTINGS,
    TASKS,
    Real,
    Workload,
    faint_adapters,
    parser_for,
    stage,
    workload_of,
)
from olora_ray.analysis.stats.intervals import paired_interval
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.engine.engine import Engine
from olora_ray.methods.base import State

KFAC = {"constraint": "kfac", "lambda1": 100.0}
PAPER_ROWS = dict.fromkeys(TASKS, 2000) | {
    **{"MNLI": 3000, "CB": 250, "COPA": 400, "yelp": 5000, "amazon": 5000},
    **{"dbpedia": 14000, "agnews": 4000, "yahoo": 10000},
}
SHORT_STREAM = ("dbpedia", "SST-2", "agnews")


def stream(workload: Workload, args: argparse.Namespace) -> None:
    """Estimate how much longer a stream takes with kfac, at the paper's numbers of rows.

    Each part of each stage is timed on a few rows, and scaled up. The rows cost the same under
    both constraints. What differs is the penalty of each step, the summing of the old statistics,
    and the measuring of the new.
    """
    engine = workload.engine()
    history = faint_adapters(engine.after([]).network, len(TASKS))
    one_row, old = workload.examples("SST-2", "train", 1), list[State]()
    rows = olora = kfac = measuring = 0.0
    for position, task in enumerate(TASKS, start=1):
        before, steps = history[: position - 1], PAPER_ROWS[task] / SETTINGS.batch_size
        sample = workload.examples(task, "train", SETTINGS.statistics_rows)
        few = sample.subset(np.arange(args.rows))
        per_row = _timed(engine, before, stage(position, epochs=2), few, old)[0] / args.rows
        rows += per_row * PAPER_ROWS[task]
        (plain, plain_once), (step, once) = (
            _timed(engine, before, stage(position, epochs=4, **settings), one_row, old)
            for settings in ({}, KFAC if old else {})
        )
        olora, kfac = olora + plain_once, kfac + once + (step - plain) * steps
        if position < len(TASKS):
            work = history[:position], stage(position), sample, SETTINGS.statistics
            seconds, state = meters.timed(engine.statistics, *work)
            measuring += seconds
            old.append(state)
    ratio = (rows + kfac + measuring) / (rows + olora)
    print(f"a stream with kfac / with O-LoRA, at the paper's row counts: {ratio:.3f}")
    print(f"of which measuring the statistics adds {measuring / (rows + olora):.3f}")


def position(workload: Workload, args: argparse.Namespace) -> None:
    """Compare the time of a kfac step at task 100 with that at task 2."""
    engine = workload.engine()
    history = faint_adapters(engine.after([]).network, 99)
    rows = workload.examples("SST-2", "train", 64)  # The shortest, so fixed costs show the most.
    state = engine.statistics(history[:1], stage(1), rows, SETTINGS.statistics)
    steps, once = np.zeros((2, args.rounds, 2))
    for lap, side in np.ndindex(args.rounds, 2):
        side ^= lap % 2  # The two sides take turns to go first.
        earlier = (1, 99)[side]
        work = history[:earlier], stage(earlier + 1, epochs=2, **KFAC), rows, [state] * earlier
        steps[lap, side], once[lap, side] = _timed(engine, *work)
    print(f"kfac step at task 100 / at task 2: {meters.spread(list(steps[:, 1] / steps[:, 0]))}")
    extra = once @ [-1, 1] / steps[:, 0]
    print(f"further work once a stage at task 100, in steps: {meters.spread(list(extra), 1)}")


def size(workload: Workload, args: argparse.Namespace) -> None:
    """Print the size of one stage's statistics."""
    rows = workload.examples("SST-2", "train", 4)
    state = workload.engine().statistics([], stage(1), rows, SETTINGS.statistics)
    print(f"a stage's statistics: {len(safetensors.torch.save(state)) / 1e6:.1f} MB")


def accuracy(workload: Workload, args: argparse.Namespace) -> None:
    """Compare the default statistics with whole matrices, under the `small` preset's settings."""
    assert isinstance(workload, Real), "accuracy needs --data"
    engine, gaps = workload.engine(), []
    small = {"batch_size": 4, "dropout": 0.0, "lora_dropout": 0.0, "lambda2": 0.0}
    for seed in range(1, args.rounds + 1):
        data = [workload.examples(task, "train", 340, seed, tokens=112) for task in SHORT_STREAM]
        train, held_out = ([x.subset(np.arange(*at)) for x in data] for at in ((240,), (240, 340)))
        first = replace(stage(1, **small), seed=seed)
        start, means = engine.train([], first, train[0]).learned, []
        assert start is not None
        for rank in (SETTINGS.statistics_rank, 4096):
            history, old, last = [start.state], [], first
            for place, rows in enumerate(train[1:], start=2):
                current = replace(stage(place, statistics_rank=rank, **small | KFAC), seed=seed)
                old += [
                    engine.statistics(history, last, train[place - 2], current.settings.statistics)
                ]
                learned, last = engine.train(history, current, rows, old).learned, current
                assert learned is not None
                history.append(learned.state)
            how = Evaluation("task", "validation", "")
            means.append(np.mean([engine.score(history, x, how).accuracy for x in held_out]))
        gaps.append(means[0] - means[1])
        print(
            f"seed {seed}: {means[0]:.1f} by default, {means[1]:.1f} with whole matrices",
            flush=True,
        )
    gap = paired_interval(gaps)
    print(f"default minus whole: {gap.mean:+.1f} ({gap.low:+.1f} to {gap.high:+.1f})")


def _timed(
    engine: Engine, history: list[State], timed_stage: Stage, rows: Examples, old: list[State]
) -> tuple[float, float]:
    """Time a stage. Returns the seconds of a typical step, and those spent outside its steps."""
    updates: list[float] = []
    with register_optimizer_step_post_hook(lambda *_: updates.append(meters.now())):
        total, _ = meters.timed(engine.train, history, timed_stage, rows, old)
    step = float(np.median(np.diff(updates)))
    return step, total - step * len(updates)


def main() -> None:
    checks = {check.__name__: check for check in (stream, position, size, accuracy)}
    parser = parser_for(__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=8, help="timed for each task of `stream`")
    args = parser.parse_args()
    workload = workload_of(args)
    print(f"{workload}\n{meters.hardware()}", flush=True)
    for name in args.checks:
        checks[name](workload, args)


if __name__ == "__main__":
    main()
