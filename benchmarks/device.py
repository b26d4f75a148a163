"""Every check of the GPU path, with no data, no network and no Ray.

    python -m benchmarks.device              # on a GPU
    python -m benchmarks.device --standin    # on any machine, without the speed

The exit status is 1 if a check fails. The checks of ZeRO are skipped without DeepSpeed.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from benchmarks.counting import Counts
from benchmarks.meters import timed
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.model import Model
from olora_ray.backbone.stock import checked
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.engine.engine import Engine
from olora_ray.settings.declarations import Execution, Precision
from olora_ray.testing import tiny
from tests.methods import cases

LARGE = {"d_model": 1024, "d_kv": 64, "num_heads": 16, "d_ff": 4096}
"""T5-large has 24 such layers on each side."""
# Limits for a training step in bf16, for each layer of each side. They are a little above what
# was counted, so that a change which costs a GPU more is noticed.
MOST_OPERATIONS, MOST_MEGABYTES = 410, 4.2
MOST_ZERO_OPERATIONS, MOST_WEIGHTS = 100, 6


def on(device: torch.device, load: Callable[..., Model], precision: Precision = "fp32") -> Model:
    """Load a model on the host, and move it to a device."""
    host = load()
    model = wrap(host.network, host.tokenizer, precision, device)
    model.embedder, model.extractor = host.embedder, host.extractor
    return model


def engine_on(
    device: torch.device, load: Callable[[], Model] = tiny.model, **how: object
) -> Engine:
    precision = how.pop("precision", "fp32")
    return tiny.engine(partial(on, device, load, precision), Team(device), **how)


def every_method(device: torch.device) -> str:
    """Check that each method trains and answers on the device, and on a GPU as on the CPU."""
    for name in cases.CASES:
        ours = cases.short_stream(partial(engine_on, device), name)
        # A stand-in computes on the CPU. LFPT5 samples, and each device has its own generator.
        if device.type == "cuda" and name != "lfpt5":
            theirs = cases.short_stream(partial(engine_on, tiny.CPU), name)
            for one, other in zip(ours, theirs, strict=True):
                np.testing.assert_allclose(one.steps, other.steps, 0.02, 1e-3, err_msg=name)
        engine = engine_on(device, method=cases.method_of(name))
        engine.score(tiny.states(ours), tiny.examples(3), Evaluation("task1", "test", ""))
    return f"{len(cases.CASES)} cases"


def both_kinds_of_model(device: torch.device) -> str:
    """Check T5 and LLaMA with dropout, statistics and each way to score, in both precisions."""
    for load, targets in {tiny.model: ("q", "v"), tiny.llama: ("q_proj", "v_proj")}.items():
        assert checked(model := on(device, load)) is model, "our forward pass is not the stock one"
        settings = {"constraint": "kfac", "lambda1": 1.0, "projection": "nullspace", "dropout": 0.1}
        stages = [tiny.stage(p, target_modules=targets, **settings) for p in (1, 2)]
        for precision in ("fp32", "bf16"):
            engine = engine_on(device, load, precision=precision, gradient_checkpointing=True)
            history, rows = tiny.states(tiny.stream(engine, stages, 4)), tiny.examples(4)
            rows = replace(rows, option_tokens=tiny.tokenised(rows.options, rows.options).targets)
            for scoring in ("one_pass", "generate", "likeliest"):
                how = Evaluation("", "test", "", scoring, 4)
                ours = engine.score(history, rows, how).loss
                exact = tiny.engine(load).score(history, rows, how).loss
                np.testing.assert_allclose(ours, exact, 1e-3 if precision == "fp32" else 0.1)
    return "T5 and LLaMA score as on the CPU"


def a_training_step(device: torch.device) -> str:
    """Count the work of one step in one layer of T5-large's shape.

    It takes differences between numbers of layers and of steps, to leave out what is done only
    once.
    """

    def counted(layers: int, steps: int) -> Counts:
        load = partial(tiny.model, num_layers=layers, **LARGE)
        engine = engine_on(device, load, precision="bf16")
        rows = Examples.of(*([np.arange(3, 3 + n, dtype=np.int32)] * 2 * steps for n in (13, 3)))
        engine.after([])
        with Counts(device) as counts:
            engine.train([], tiny.stage(rank=8, batch_size=2, dropout=0.1, lambda2=0.1), rows)
        return counts

    (small, small_again), (large, large_again) = ((counted(n, 1), counted(n, 2)) for n in (1, 2))
    waits = large_again.synchronisations - large.synchronisations
    totals = [one.operations.total() for one in (small, small_again, large, large_again)]
    operations = (totals[3] - totals[2]) - (totals[1] - totals[0])
    megabytes = (large_again.peak_bytes - small_again.peak_bytes) / 1e6
    found = f"{operations} operations and {megabytes:.1f} MB a layer, {waits} synchronisations"
    assert waits == 0 < operations <= MOST_OPERATIONS and 0 < megabytes <= MOST_MEGABYTES, found
    return found


def a_zero_step(device: torch.device) -> str:
    """Count the work of a ZeRO step over the 288 factors of T5-large's adapters."""
    from olora_ray.engine.zero import ZeroStepper

    shapes = [(8, 1024), (1024, 8)] * 144
    factors = nn.ParameterList(torch.zeros(shape, device=device) for shape in shapes)
    optimizer = torch.optim.AdamW(factors, fused=True)
    stepper = ZeroStepper(factors, optimizer, 1.0, Execution())
    for _ in range(2):  # The first step makes the optimizer's state.
        stepper._gradients = [torch.ones_like(factor) for factor in factors]
        with Counts(device) as counts:
            norm = stepper.step()
    assert all((factor < 0).all() for factor in factors), "the step has to reach every factor"
    stepper._gradients = [torch.full_like(factor, torch.inf) for factor in factors]
    norms = torch.stack([norm, stepper.step()])
    assert norms.isfinite().tolist() == [True, False], "an overflow has to show in the norm"
    stepper.close()
    found = f"{counts.operations.total()} operations, {counts.synchronisations} synchronisations"
    assert counts.operations.total() < MOST_ZERO_OPERATIONS, found
    return found


def full_fine_tuning(device: torch.device) -> str:
    """Check that memory does not grow over 15 stages, even with the garbage collector off."""
    # The real chunks and buckets are a still smaller share of T5-large.
    import_module("olora_ray.engine.zero")._BUCKET = 2**16
    import_module("olora_ray.engine.flat")._CHUNK = 2**14
    load = partial(tiny.model, d_model=128, d_kv=32, num_heads=4, d_ff=512, num_layers=2)
    weights = 4 * load().network.num_parameters()
    engine = engine_on(device, load, method="seqft", backend="deepspeed", token_budget=16)
    rows, peaks = tiny.examples(4), []
    engine.after([])
    gc.disable()
    try:
        with Counts(device) as counts:
            for _ in range(15):
                counts.peak_bytes = counts.bytes
                # The weights that it returns go to the host, and are not kept.
                assert engine.train([], tiny.stage(trainable="full", batch_size=2), rows).learned
                peaks.append(1 + counts.peak_bytes / weights)
    finally:
        gc.enable()
    found = f"{peaks[0]:.2f} times the weights in stage 1, {peaks[-1]:.2f} in stage 15"
    assert max(peaks) <= min(MOST_WEIGHTS, 1.02 * peaks[0]), found
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--standin", action="store_true")
    args = parser.parse_args()
    if not args.standin and not torch.cuda.is_available():
        parser.error("this machine has no GPU. --standin runs the checks on a stand-in for one.")
    device = import_module("benchmarks.standin").DEVICE if args.standin else torch.device("cuda", 0)
    checks = dict.fromkeys([every_method, both_kinds_of_model, a_training_step], device)
    failed = 0
    with tempfile.TemporaryDirectory() as folder:
        if find_spec("deepspeed"):  # It knows no stand-in, so there it is counted on the CPU.
            place = tiny.CPU if args.standin else device
            checks |= dict.fromkeys([a_zero_step, full_fine_tuning], place)
            os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
            backend = "gloo" if args.standin else "nccl"
            dist.init_process_group(backend, f"file://{folder}/group", rank=0, world_size=1)
        for check, place in checks.items():
            try:
                seconds, found = timed(check, place)
                print(f"passed {check.__name__} in {seconds:.0f} s: {found}", flush=True)
            except Exception:
                failed += 1
                print(f"FAILED {check.__name__}:\n{traceback.format_exc()}", flush=True)
    if not args.standin:
        flags = "--random large --precision bf16 --against tuned --rounds 1 --tasks RTE yelp SST-2"
        failed += subprocess.call([sys.executable, "-m", "benchmarks.speed", *flags.split()])
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
