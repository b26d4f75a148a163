"""Every DeepSpeed layout, on one worker and on two, against plain torch."""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from olora_ray.testing import tiny
from olora_ray.testing.contract import assert_same
from tests.engine import scenarios
from tests.engine.workers import LAYOUTS, MAIN, OFFLOAD, ZERO, scores
from tests.methods.cases import CASES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("deepspeed"), reason="DeepSpeed is not installed"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    environment = {
        "CUDA_VISIBLE_DEVICES": "",
        "DS_ACCELERATOR": "cpu",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, "-m", "tests.engine.workers", folder]
    root = Path(__file__).parents[2]
    subprocess.run(command, cwd=root, env=os.environ | environment, check=True, timeout=1200)
    return folder


@pytest.fixture(scope="module", params=["1-0", "2-0", "2-1"], ids=["alone", "first", "second"])
def worker(folder, request):
    return torch.load(folder / f"{request.param}.pt", weights_only=False)


@cache
def with_torch(scenario):
    return scenario(tiny.engine)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_learns_and_logs_what_torch_does(worker, layout):
    expected = with_torch(scenarios.two_stages)
    assert (expected[1].steps[:, 1:3] > 0).all(), "both penalties must be at work"
    assert (expected[1].steps[:, 3] > 1).any(), "and so must clipping"
    assert_same(worker["two_stages", layout], expected)


def stored_bytes(results):
    return [
        (safetensors.torch.save(one.learned.state), one.steps.tobytes(), one.learned.update_norm)
        for one in results
    ]


@pytest.mark.parametrize("worker", ["1-0"], indirect=True)
@pytest.mark.parametrize(
    ("scenario", "layout"),
    [
        (scenarios.on_the_demo_model, "zero1"),
        (scenarios.on_the_demo_model, "zero2"),
        (scenarios.in_several_flat_weights, "zero2"),
    ],
)
def test_torch_learns_the_same_bytes_as_zero_on_one_worker(worker, scenario, layout):
    expected = with_torch(scenario)
    assert (expected[1].steps[:, 1:3] > 0).all(), "both penalties must be at work"
    assert all((one.steps[:, 3] > 0.7).any() for one in expected), "and so must clipping"
    assert stored_bytes(worker[scenario.__name__, layout]) == stored_bytes(expected)


@pytest.mark.parametrize("worker", ["1-0"], indirect=True)
@pytest.mark.parametrize("case", CASES)
def test_every_method_learns_the_same_bytes_with_torch_as_by_default(worker, case):
    expected = with_torch(scenarios.every_method)[case]
    assert stored_bytes(worker["every_method", "zero2"][case]) == stored_bytes(expected)


@pytest.mark.parametrize("layout", ZERO | OFFLOAD)
def test_every_layout_follows_a_recipe_as_torch_does(worker, layout):
    for key, expected in with_torch(scenarios.with_recipes).items():
        assert_same(worker["with_recipes", layout][key], expected)


@pytest.mark.parametrize("layout", MAIN)
def test_adapters_on_all_linear_layers_learn_what_they_do_on_one_device(worker, layout):
    assert_same(worker["on_all_linear_layers", layout], with_torch(scenarios.on_all_linear_layers))


@pytest.mark.parametrize("layout", ZERO | OFFLOAD)
def test_a_method_that_acts_on_the_step_learns_and_logs_what_it_does_with_torch(worker, layout):
    for name, expected in with_torch(scenarios.with_step_hooks).items():
        assert_same(found := worker["with_step_hooks", layout][name], expected, 1e-4)
        torch.testing.assert_close(found[-1].scalars, expected[-1].scalars, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("layout", MAIN)
def test_a_method_that_reaches_around_the_hooks_learns_what_it_does_with_torch(worker, layout):
    for name, expected in with_torch(scenarios.around_the_step_hooks).items():
        assert_same(found := worker["around_the_step_hooks", layout][name], expected, 1e-4)
        assert (found[1].execution.backend, found[1].execution.zero_stage) == ("torch", 0)


def test_zero3_lets_the_hooks_change_weights_that_it_shards(worker):
    (expected,) = with_torch(scenarios.with_step_hooks_on_large_adapters)
    assert expected.scalars["largest"][0] == pytest.approx(0.012), "the clamp must be at work"
    assert_same(worker["with_step_hooks_on_large_adapters", "zero3"], [expected], 1e-4)


def test_zero3_penalises_adapters_that_it_shards(worker):
    assert_same(worker["large_adapters", "zero3"], with_torch(scenarios.large_adapters))


@pytest.mark.parametrize("layout", MAIN)
def test_bf16_keeps_fp32_adapters_and_makes_updates_of_full_size(worker, layout):
    pairs = zip(worker["in_bf16", layout], with_torch(scenarios.two_stages), strict=True)
    for ours, exact in pairs:
        assert {tensor.dtype for tensor in ours.learned.state.values()} == {torch.float32}
        assert ours.learned.update_norm == pytest.approx(exact.learned.update_norm, rel=0.05)
        np.testing.assert_allclose(ours.steps, exact.steps, rtol=0.1)


@pytest.mark.parametrize("layout", ZERO | OFFLOAD)
def test_divergence_learns_nothing_and_leaves_the_engine_sound(worker, layout):
    failed, afterwards = worker["diverging", layout]
    assert [trained.learned for trained in failed] == [None] * 3
    assert_same(afterwards, with_torch(scenarios.two_stages)[:1])


@pytest.mark.parametrize("layout", MAIN)
def test_with_dropout_a_resumed_run_equals_an_unbroken_one(worker, layout):
    assert_same(*worker["unbroken_and_resumed", layout], tolerance=0)


@pytest.mark.parametrize("layout", MAIN)
def test_scores_after_training_equal_those_of_torch(worker, layout):
    np.testing.assert_allclose(worker["scores", layout], with_torch(scores), rtol=1e-4)


def test_one_worker_can_redo_its_share_after_running_out_of_memory(worker):
    assert_same(worker["short_of_memory", "zero2"], with_torch(scenarios.two_stages))


@pytest.mark.parametrize("layout", ZERO)
def test_stages_leave_nothing_behind(worker, layout):
    assert worker["growth", layout] == 0


@pytest.mark.parametrize("layout", MAIN)
@pytest.mark.parametrize("case", CASES)
def test_every_method_learns_what_it_does_on_one_device(worker, layout, case):
    pairs = worker["every_method", layout][case], with_torch(scenarios.every_method)[case]
    # InfLoRA's A is made of statistics that are stored in 16 bits, where a last bit may differ.
    assert_same(*pairs, tolerance=1e-3 if case == "olora-inflora" else 1e-4)


@pytest.mark.parametrize("layout", MAIN)
def test_a_decoder_only_model_learns_what_it_does_on_one_device(worker, layout):
    assert_same(worker["decoder_only", layout], with_torch(scenarios.decoder_only))


@pytest.mark.parametrize("layout", MAIN)
def test_statistics_are_those_of_one_worker(worker, layout):
    for key, expected in with_torch(scenarios.statistics).items():
        assert (
            worker["statistics", layout][key] - expected
        ).norm() <= 3e-3 * expected.norm() + 1e-9


@pytest.mark.parametrize("layout", ZERO)
def test_constraints_on_statistics_learn_what_they_do_on_one_device(worker, layout):
    ours, expected = worker["with_statistics", layout], with_torch(scenarios.with_statistics)
    assert (expected["t5"][1].steps[1:, 1] > 0).all(), "the penalty must be at work"
    for kind in ("t5", "llama"):
        assert_same(ours[kind], expected[kind], tolerance=1e-3)
    norms = [results[1].learned.update_norm for results in (ours["bf16"], expected["t5"])]
    assert norms[0] == pytest.approx(norms[1], rel=0.1)
