"""The checks that every method must pass, so that a stored stage equals one trained again."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch

from olora_ray.backbone.global_state import seed_generators
from olora_ray.backbone.model import Model
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.stage import Stage
from olora_ray.engine.engine import Engine
from olora_ray.engine.training import Trained
from olora_ray.methods import method_class
from olora_ray.plugins.registry import METHODS
from olora_ray.testing import pretrained, tiny

_HOW = Evaluation("task", "test", "rows")
_TARGETS = {"t5": ("q", "v"), "llama": ("q_proj", "v_proj")}


@dataclass(frozen=True)
class Case:
    """A method, and the settings to check it under."""

    method: str
    settings: Mapping[str, Any]

    def engine(self, load: Callable[[], Model] = tiny.model, **execution: Any) -> Engine:
        return tiny.engine(load, method=self.method, **execution)

    def stage(self, position: int = 1, **settings: Any) -> Stage:
        """Return a stage with its settings in effect, as a study would train it."""
        stage = tiny.stage(position, **{**self.settings, **settings})
        in_effect = method_class(self.method).in_effect(stage.settings, position)
        return replace(stage, settings=in_effect)

    def short_stream(self, engine: Engine, **settings: Any) -> list[Trained]:
        """Train two or three tasks, in steps of 4 and 3 rows, which two workers share unevenly."""
        phases = method_class(self.method).phases
        second, third = (len(phases(self.stage(p, **settings), p - 1)) for p in (2, 3))
        last = 3 if third > second else 2  # Some phases need two earlier tasks.
        return tiny.stream(engine, [self.stage(p, **settings) for p in range(1, last + 1)], 7)


CHECKS: dict[str, Callable[[Case], None]] = {}


def _check(function: Callable[[Case], None]) -> Callable[[Case], None]:
    CHECKS[function.__name__] = function
    return function


def assert_same(
    results: Sequence[Trained], expected: Sequence[Trained], tolerance: float = 2e-5
) -> None:
    """Assert that two streams logged the same steps and learned the same states."""
    for ours, theirs in zip(results, expected, strict=True):
        np.testing.assert_allclose(ours.steps, theirs.steps, 10 * tolerance, tolerance / 50)
    torch.testing.assert_close(tiny.states(results), tiny.states(expected), rtol=0, atol=tolerance)


@_check
def learns_a_task(case: Case) -> None:
    """Check that it takes a T5 and a LLaMA from chance to at least 90% on an easy task."""
    for kind, targets in _TARGETS.items():
        engine = case.engine(partial(pretrained.load, kind))
        before = [engine.score([], pretrained.task(way, 40, 1), _HOW).accuracy for way in (0, 1)]
        way = int(np.argmin(before))
        stage = case.stage(epochs=5, batch_size=16, target_modules=targets)
        history = tiny.states([tiny.train(engine, [], stage, pretrained.task(way, 96))])
        after = engine.score(history, pretrained.task(way, 40, 1), _HOW).accuracy
        assert before[way] <= 50 and after >= 90, f"{kind} went from {before[way]} to {after}"


@_check
def leaves_earlier_states_and_frozen_weights_alone(case: Case) -> None:
    """Check that training changes no stored state, and that `restore` undoes all of it."""
    engine = case.engine()
    history = tiny.states(tiny.stream(engine, [case.stage()], 7))
    network = engine.after(history).network
    states, weights = deepcopy((history, network.state_dict()))
    tiny.stream(engine, [case.stage(2)], 7, history)
    torch.testing.assert_close(history, states, rtol=0, atol=0)
    torch.testing.assert_close(engine.after(history).network.state_dict(), weights, rtol=0, atol=0)
    assert not any(weight.requires_grad for weight in network.parameters())
    untouched = tiny.network().state_dict()
    torch.testing.assert_close(engine.after([]).network.state_dict(), untouched, rtol=0, atol=0)


@_check
def resumes_from_its_stored_states(case: Case) -> None:
    """Check that a fresh engine goes on from stored states to the same bits, with dropout on."""
    stages = [case.stage(position, dropout=0.2, lora_dropout=0.2) for position in (1, 2, 3)]
    # Two different seeds expose a method that draws random numbers without `stage.seed_for`.
    seed_generators(tiny.CPU, 1)
    unbroken = tiny.stream(case.engine(), stages, 6)
    files = map(safetensors.torch.save, METHODS[case.method].needed(tiny.states(unbroken[:2])))
    seed_generators(tiny.CPU, 2)
    resumed = tiny.stream(case.engine(), stages[2:], 6, map(safetensors.torch.load, files))
    assert_same(resumed, unbroken[2:], tolerance=0)


@_check
def ignores_the_size_of_micro_batches(case: Case) -> None:
    """Check that it learns the same from one row at a time, with gradient checkpointing."""
    split = case.engine(token_budget=1, gradient_checkpointing=True)
    # A projection builds A from statistics in fp16, where one other rounding is up to 5e-4.
    tolerance = 1e-4 if case.stage(2).settings.projection == "none" else 5e-4
    assert_same(case.short_stream(split), case.short_stream(case.engine()), tolerance)


@_check
def learns_the_same_under_deepspeed(case: Case) -> None:
    """Check that each of two workers under DeepSpeed learns what plain PyTorch does on one."""
    from olora_ray.testing.two_workers import short_streams  # It is also run as a program.

    expected = case.short_stream(case.engine())
    for results in short_streams(case):
        assert_same(results, expected, 1e-3)


@_check
def answers_a_row_whatever_its_batch(case: Case) -> None:
    """Check that a row scores the same in a batch as when it is decoded alone."""
    for kind, targets in _TARGETS.items():
        load, rows = partial(pretrained.load, kind), pretrained.task(0, 12)
        history = tiny.states(case.short_stream(case.engine(load), target_modules=targets))
        together = case.engine(load).score(history, rows, _HOW)
        how = Evaluation("task", "test", "rows", "generate", 5)
        alone = case.engine(load, token_budget=1).score(history, rows, how)
        np.testing.assert_allclose(together.loss, alone.loss, rtol=1e-3, atol=1e-5)
        np.testing.assert_array_equal(together.correct, alone.correct)


@_check
def learns_in_fp32_on_a_bf16_model(case: Case) -> None:
    """Check that its state stays in fp32 when the model runs in bf16."""
    if case.settings.get("trainable") == "full":  # Such a run is refused in bf16.
        return
    learned = case.short_stream(case.engine(partial(tiny.model, "bf16")))[1].learned
    assert learned is not None and learned.update_norm > 0
    kinds = {tensor.dtype for tensor in learned.state.values() if tensor.is_floating_point()}
    assert kinds == {torch.float32}, f"its state holds {kinds}"
