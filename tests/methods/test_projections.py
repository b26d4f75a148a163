from dataclasses import replace
from functools import partial

import pytest
import torch

from olora_ray.backbone.batch import Batch
from olora_ray.methods import method_class
from olora_ray.methods.parts.adapters import adapted
from olora_ray.methods.parts.moments import OldTasks, from_state
from olora_ray.methods.parts.projections import protected_directions
from olora_ray.settings.declarations import StageSettings
from olora_ray.testing import tiny

WIDE = partial(tiny.model, d_model=64)
KINDS = {
    "t5": (WIDE, ("q", "v")),
    "llama": (partial(tiny.llama, hidden_size=64), ("q_proj", "v_proj")),
}
OLD_ROWS = tiny.examples(2, seed=1)
"""They have fewer tokens than a layer is wide, so their span leaves room to learn in."""


def two_tasks(load=WIDE, targets=("q", "v"), **settings):
    engine = tiny.engine(load)
    first, second = tiny.stage(1, target_modules=targets), tiny.stage(2, target_modules=targets)
    second = replace(second, settings=replace(second.settings, epochs=5, **settings))
    history = [engine.train([], first, OLD_ROWS).learned.state]
    old = [engine.statistics(history, first, OLD_ROWS, second.settings.statistics)]
    learned = engine.train(history, second, tiny.examples(12, seed=2), old).learned
    return engine, history, old, learned


def outputs(engine, history, rows):
    batch = Batch.of(rows, range(len(rows)), tiny.CPU)
    with torch.no_grad():
        return engine.after(history).forward(batch)[batch.targets >= 0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("projection", "protects"), [("nullspace", True), ("inflora", True), ("random", False)]
)
def test_old_inputs_in_the_protected_span_give_the_same_output_after_adam(
    kind, projection, protects
):
    engine, history, _, learned = two_tasks(*KINDS[kind], projection=projection, energy=1.0)

    def moved(rows):
        before, after = (outputs(engine, h, rows) for h in (history, [*history, learned.state]))
        return float((after - before).norm() / before.norm())

    assert moved(tiny.examples(12, seed=2)) > 0.05
    assert (moved(OLD_ROWS) < 0.002) == protects


@pytest.mark.parametrize("constraint", ["olora", "kfac", "nlora"])
def test_a_projection_holds_under_any_penalty(constraint):
    settings = {"projection": "nullspace", "energy": 0.8, "constraint": constraint}
    _, _, old, learned = two_tasks(**settings, lambda1=0.1)
    without_penalty = two_tasks(**settings)[-1].state
    for name in adapted(learned.state):
        a = learned.state[f"{name}.lora_A"]
        protected = OldTasks(old, tiny.CPU).moment(name, "inputs", 64).holding(0.8)
        assert len(protected) > 0
        assert (a @ protected.T).norm() < 1e-5 * a.norm()
        assert not torch.equal(a, without_penalty[f"{name}.lora_A"])


def test_the_control_removes_as_many_directions_but_others():
    _, _, old, learned = two_tasks(projection="random", energy=0.8)
    for name in adapted(learned.state):
        inputs = OldTasks(old, tiny.CPU).moment(name, "inputs", 64)
        real, random = (
            protected_directions(inputs, tiny.stage(2, projection=kind, energy=0.8), name)
            for kind in ("nullspace", "random")
        )
        assert real.shape == random.shape
        assert (real @ random.T).square().sum() < len(real) / 2
        assert (learned.state[f"{name}.lora_A"] @ random.T).abs().max() < 1e-5


def test_inflora_fixes_a_to_the_new_task_s_main_free_directions():
    engine, history, old, learned = two_tasks(projection="inflora", energy=0.8)
    stage = tiny.stage(2)
    new = engine.statistics(history, stage, tiny.examples(12, seed=2), stage.settings.statistics)
    for name in adapted(learned.state):
        protected = OldTasks(old, tiny.CPU).moment(name, "inputs", 64).holding(0.8)
        away = torch.eye(64) - protected.T @ protected
        vectors = torch.linalg.svd(away @ from_state(new, name, "inputs", tiny.CPU).dense()).U
        cosines = 3**0.5 * learned.state[f"{name}.lora_A"] @ vectors[:, :2]
        torch.testing.assert_close(cosines.abs(), torch.eye(2), atol=1e-3, rtol=0)
        assert learned.state[f"{name}.lora_B"].any()


@pytest.mark.parametrize(
    ("projection", "position", "kept"),
    [
        ("none", 2, set()),
        ("nullspace", 1, set()),
        ("inflora", 1, {"projection", "statistics_rows"}),
        ("random", 2, {"projection", "energy", "statistics_rows"}),
    ],
)
def test_only_settings_that_act_enter_a_stage(projection, position, kept):
    chosen = {"projection": projection, "energy": 0.5, "statistics_rows": 7}
    expected = StageSettings(**{key: chosen[key] for key in kept})
    assert method_class("olora").in_effect(StageSettings(**chosen), position) == expected
