"""Show where the engine's time goes, or with --compile whether torch.compile would pay."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import torch

from benchmarks import meters
from benchmarks.workload import DEVICE, TASKS, parser_for, stage, workload_of
from olora_ray.backbone import t5
from olora_ray.domain.evaluation import Evaluation

GROUPS = {
    "matrix products": ("mm", "attention", "gemm", "linear_pointwise"),
    "sparse feed-forward": ("embedding_bag", "take", "remainder"),
    "softmax": ("softmax",),
}


def show_profile(job: str, work: Callable[[], object]) -> None:
    with torch.profiler.profile() as profile:
        seconds, _ = meters.timed(work)
    shares: Counter[str] = Counter()
    for event in profile.key_averages():
        if event.key.startswith(("aten::", "mkldnn::")):
            groups = (name for name, words in GROUPS.items() if any(w in event.key for w in words))
            spent = (
                event.self_device_time_total if DEVICE.type == "cuda" else event.self_cpu_time_total
            )
            shares[next(groups, "other tensor operations")] += spent / 1e6 / seconds
    shares["Python, NumPy and waiting"] = 1 - shares.total()
    print(f"{job}, {seconds:.1f} s:", ", ".join(f"{k} {v:.0%}" for k, v in shares.most_common()))


def try_compiling(job: str, work: Callable[[], object], rounds: int) -> None:
    """Compile each kind of sublayer once, with dynamic shapes: the cheapest way to compile."""
    names = ["_self_attention", "_cross_attention", "_feed_forward"]
    eager = {name: getattr(t5, name) for name in names}
    compiled = {name: torch.compile(function, dynamic=True) for name, function in eager.items()}

    def seconds(functions: dict[str, object]) -> float:
        vars(t5).update(functions)
        return meters.timed(work)[0]

    first = seconds(compiled)
    pairs = [(seconds(compiled), seconds(eager)) for _ in range(rounds)]
    ratios = meters.spread([plain / fast for fast, plain in pairs])
    print(f"{job}: first compiled call {first:.0f} s, eager {pairs[0][1]:.1f} s; then {ratios}×")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["SST-2", "RTE", "yelp"])
    parser.add_argument("--jobs", nargs="+", default=["training", "scoring"])
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    workload = workload_of(args)
    workload.prepare()
    engine = workload.engine()
    history = workload.history(engine.after([]).network, 7)
    samples = [workload.examples(task, "train", args.rows) for task in args.tasks]

    def work(job: str) -> None:
        for rows in samples:
            if job == "training":
                engine.train(history, stage(8), rows)
            else:
                limit = workload.max_new_tokens(rows)
                engine.score(history, rows, Evaluation("", "test", "", max_new_tokens=limit))

    engine.train(history, stage(8), workload.examples("SST-2", "train", 2))
    for job in args.jobs:
        if args.compile:
            try_compiling(job, partial(work, job), rounds=3)
        else:
            show_profile(job, partial(work, job))


if __name__ == "__main__":
    main()
