"""Short streams that every stepper is put through. Each takes a maker of engines."""

import gc
from functools import partial
from itertools import product
from pathlib import Path

import pytest
import safetensors.torch
import torch

from olora_ray.backbone import demo_model
from olora_ray.backbone.layers import family_names
from olora_ray.backbone.loading import wrap
from olora_ray.engine import flat
from olora_ray.methods.parts.adapters import adapted
from olora_ray.methods.parts.moments import from_state
from olora_ray.plugins.loading import named_and_installed
from olora_ray.settings.declarations import StatisticsSettings
from olora_ray.testing import tiny
from tests.methods import cases
from tests.plugins.files import EXAMPLES

PENALTIES = {"lambda1": 0.5, "lambda2": 0.1}
STAGES = [tiny.stage(1, **PENALTIES), tiny.stage(2, rank=3, batch_size=5, epochs=2, **PENALTIES)]
ROWS = 11
"""Steps of 4, 4 and 3 rows, then of 5, 5 and 1: uneven for two workers, and too few for both."""


def two_stages(new_engine):
    return tiny.stream(new_engine(), STAGES, ROWS)


def on_the_demo_model(new_engine):
    """Two tasks with both penalties, both kinds of dropout, and a norm that clips most steps."""

    def load():
        return wrap(demo_model.network(demo_model.WIDTHS["demo"]), tiny.TOKENIZER, "fp32", tiny.CPU)

    settings = {"rank": 8, "dropout": 0.1, "lora_dropout": 0.1, "max_grad_norm": 0.7, **PENALTIES}
    return tiny.stream(new_engine(load), [tiny.stage(p, **settings) for p in (1, 2)], 40)


def in_several_flat_weights(new_engine):
    """A model of real size has several. Here some also have an odd length, and need padding."""
    load = partial(tiny.model, d_model=15, d_kv=7, num_heads=3)
    stages = [tiny.stage(p, rank=3, max_grad_norm=0.7, **PENALTIES) for p in (1, 2)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(flat, "_CHUNK", 160)
        return tiny.stream(new_engine(load), stages, 40)


def large_adapters(new_engine):
    """ZeRO-3 keeps parameters of up to 100,000 entries whole. These it has to gather."""
    stages = [
        tiny.stage(position, rank=200, learning_rate=1e-4, **PENALTIES) for position in (1, 2)
    ]
    return tiny.stream(new_engine(partial(tiny.model, d_model=512)), stages, 8)


def every_method(new_engine):
    return {name: cases.short_stream(new_engine, name) for name in cases.CASES}


def with_recipes(new_engine):
    """Each optimizer, on a LoRA and on all weights, whose norms are spared the weight decay.

    Unlike the others, SGD takes steps as large as its gradients. So it trains unclipped too, where
    it shows a gradient that was summed over the workers and not averaged.
    """
    recipe = {"lr_schedule": "cosine", "warmup": 0.2, "weight_decay": 0.5, "max_steps": 4}
    found = {}
    for optimizer in ("adamw", "adafactor", "sgd"):
        own = recipe | {"optimizer": optimizer}
        stages = [tiny.stage(1, **own), tiny.stage(2, max_grad_norm=1e6, **own, **PENALTIES)]
        found[optimizer, "lora"] = tiny.stream(new_engine(), stages, ROWS)
        full = tiny.stage(trainable="full", learning_rate=0.003, **own)
        found[optimizer, "full"] = tiny.stream(new_engine(method="seqft"), [full], ROWS)
    stages = [tiny.stage(p, optimizer=name) for p, name in enumerate(("sgd", "adafactor", None), 1)]
    found["in turn", "lora"] = tiny.stream(new_engine(), stages, ROWS)
    return found


STEPPING_METHODS = EXAMPLES / "projected.py", Path(__file__).with_name("stepping_methods.py")
AS_PUBLISHED = [tiny.stage(p, lambda1=0.5) for p in (1, 2)]
UNCLIPPED = [tiny.stage(p, max_grad_norm=1e6, **PENALTIES) for p in (1, 2)]


def with_step_hooks(new_engine):
    """The example, and a method with every hook, whose weights of odd length need padding."""
    odd = partial(tiny.model, d_model=15, d_kv=7, num_heads=3)
    with named_and_installed(STEPPING_METHODS):
        return {
            "projected": tiny.stream(new_engine(method="projected"), AS_PUBLISHED, ROWS),
            "clamped": tiny.stream(new_engine(odd, method="clamped"), [tiny.stage(rank=3)], ROWS),
        }


def with_step_hooks_on_large_adapters(new_engine):
    with named_and_installed(STEPPING_METHODS):
        stages = [tiny.stage(rank=200, optimizer="sgd", learning_rate=3.0)]
        return tiny.stream(
            new_engine(partial(tiny.model, d_model=512), method="clamped"), stages, 8
        )


def around_the_step_hooks(new_engine):
    """The example's projection, by the means that PyTorch itself offers."""
    with named_and_installed(STEPPING_METHODS):
        return {
            name: tiny.stream(new_engine(method=name), UNCLIPPED, 7)
            for name in ("optimizer_hook", "own_optimizer", "tensor_hook")
        }


def on_all_linear_layers(new_engine):
    targets = family_names(tiny.network(), ["all-linear"])
    stages = [tiny.stage(p, target_modules=targets, **PENALTIES) for p in (1, 2)]
    return tiny.stream(new_engine(), stages, ROWS)


def decoder_only(new_engine):
    stages = [tiny.stage(p, target_modules=("q_proj", "v_proj"), **PENALTIES) for p in (1, 2)]
    return tiny.stream(new_engine(tiny.llama), stages, ROWS)


def with_statistics(new_engine):
    """A penalty and a projection that both read them, on each kind of model."""
    settings = {"constraint": "kfac", "lambda1": 10.0, "projection": "nullspace", "energy": 0.7}
    kinds = {
        "t5": (tiny.model, ("q", "v")),
        "bf16": (partial(tiny.model, "bf16"), ("q", "v")),
        "llama": (tiny.llama, ("q_proj", "v_proj")),
    }
    return {
        kind: tiny.stream(
            new_engine(load), [tiny.stage(p, target_modules=own, **settings) for p in (1, 2)], 7
        )
        for kind, (load, own) in kinds.items()
    }


def statistics(new_engine):
    """Whole matrices, of 7 rows and of 1, which leaves a second worker none."""
    engine, found = new_engine(), {}
    history = tiny.states(tiny.stream(engine, STAGES[:1], 4))
    for rows in (7, 1):
        (state,) = tiny.old_tasks(engine, history, StatisticsSettings(("q", "v"), rows, 1000))
        for name, side in product(adapted(history[0]), ("inputs", "gradients")):
            found[rows, name, side] = from_state(state, name, side, tiny.CPU).dense()
    return found


def in_bf16(new_engine):
    return tiny.stream(new_engine(partial(tiny.model, "bf16")), STAGES, ROWS)


def diverging(new_engine):
    """A loss that overflows, a gradient that does, a last update that does; then a sound stage."""
    engine, rows = new_engine(), tiny.examples(8)
    stages = [
        tiny.stage(learning_rate=1e30),
        tiny.stage(lambda2=1e39),
        tiny.stage(learning_rate=1e30, batch_size=8),
    ]
    failed = [engine.train([], stage, rows) for stage in stages]
    return failed, tiny.stream(engine, STAGES[:1], ROWS)


def unbroken_and_resumed(new_engine):
    stages = [tiny.stage(p, dropout=0.2, lora_dropout=0.2, **PENALTIES) for p in (1, 2, 3)]
    unbroken = tiny.stream(new_engine(), stages, 6)
    files = map(safetensors.torch.save, tiny.states(unbroken[:2]))
    history = map(safetensors.torch.load, files)
    return unbroken[2:], tiny.stream(new_engine(), stages[2:], 6, history)


def growth(new_engine):
    """How many more tensors, modules and optimizers are alive after four more stages."""
    engine = new_engine()
    history = tiny.states(tiny.stream(engine, STAGES[:1], 4))

    def alive_after(stages):
        for _ in range(stages):
            engine.train(history, tiny.stage(2, **PENALTIES), tiny.examples(4))
        engine.after(history)
        gc.collect()
        kinds = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer)
        return sum(issubclass(type(thing), kinds) for thing in gc.get_objects())

    before = alive_after(1)
    return alive_after(4) - before


def cramped_model(most_tokens, refused=None):
    """A model that asks for an impossible allocation on several rows of over `most_tokens`."""
    model = tiny.model()
    encode = model.encode

    def cramped(batch, prompts=None):
        if len(batch.sources) > 1 and batch.sources.numel() > most_tokens:
            if refused is not None:
                refused.append(batch.sources.numel())
            torch.empty(2**60, dtype=torch.uint8)
        return encode(batch, prompts)

    model.encode = cramped
    return model
