"""Check that the short cuts change no result. Exits with 1 if one does."""

import argparse
import sys

import numpy as np
import torch
from torch import Tensor

from benchmarks.workload import DEVICE, TASKS, Real, parser_for, stage, workload_of
from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.model import Model
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.methods.base import State


def agreement(workload: Real, args: argparse.Namespace) -> bool:
    """Compare one-pass scoring with plain generation, row by row, in fp32."""
    workload.prepare()
    engine = workload.engine()
    history = workload.history(engine.after([]).network, 1)
    total = np.zeros(4, dtype=int)
    for task in args.tasks:
        rows = workload.examples(task, "test", args.rows, args.seed)
        fast = engine.score(history, rows, Evaluation(task, "test", ""))
        plain = engine.score(history, rows, Evaluation(task, "test", "", "generate"))
        assert plain.valid is not None
        same = fast.correct == plain.correct
        total += [same.sum(), len(rows), plain.correct.sum(), (~plain.valid).sum()]
    print("same verdict on {} of {} rows; {} are right, {} name no option".format(*total))
    return bool(total[0] == total[1])


def survival(workload: Real, args: argparse.Namespace) -> bool:
    """Measure how much of an adapter's effect on the logits is left in bf16, under later stages.

    The effect is measured along the one in fp32, so 1 is all of it. The adapter is trained in
    fp32, which any CPU can afford.
    """
    exact, rounded = workload.engine("fp32"), workload.engine("bf16")
    training = workload.examples("SST-2", "train", 32, args.seed)
    learned = exact.train([], stage(1, batch_size=8, lambda2=0.0), training).learned
    assert learned is not None
    first = learned.state
    idle = {
        key: torch.zeros_like(value) if key.endswith("lora_B") else value
        for key, value in first.items()
    }
    rows = workload.examples("SST-2", "test", 4, args.seed)
    effect = _logits(exact.after([first]), rows) - _logits(exact.after([]), rows)
    untouched = _logits(rounded.after([]), rows)

    def kept(model: Model) -> float:
        return float((_logits(model, rows) - untouched) @ effect / (effect @ effect))

    shares = [kept(rounded.after([first] + [idle] * later)) for later in (0, 14, 99)]
    print("effect kept under 0, 14 and 99 later stages:", ", ".join(f"{s:.3f}" for s in shares))
    print(f"if folded into the bf16 weights instead: {kept(_folded(rounded.after([]), first)):.3f}")
    return all(abs(share - 1) < 0.05 for share in shares)


@torch.no_grad()
def _logits(model: Model, rows: Examples) -> Tensor:
    """Return the logits at the answers' tokens, centred, since a common shift has no effect."""
    batch = Batch.of(rows, np.arange(len(rows)), DEVICE)
    logits = model.forward(batch)[batch.targets != IGNORED]
    return (logits - logits.mean(dim=-1, keepdim=True)).flatten().double()


def _folded(model: Model, state: State) -> Model:
    for name, layer in model.network.named_modules():
        if f"{name}.lora_A" in state:
            update = state["scale"] * state[f"{name}.lora_B"] @ state[f"{name}.lora_A"]
            layer.weight += update.to(DEVICE)
    return model


def main() -> None:
    checks = {check.__name__: check for check in (agreement, survival)}
    parser = parser_for(__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS, metavar="TASK")
    parser.add_argument("--rows", type=int, default=32, help="a task, for `agreement`")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    workload = workload_of(args)
    if not isinstance(workload, Real):
        parser.error("these checks need a pretrained model, so give --data")
    passed = [checks[name](workload, args) for name in args.checks]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
