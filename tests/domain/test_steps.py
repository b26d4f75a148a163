"""The number of steps, their rows and their learning rates, against transformers."""

import numpy as np
import pytest
import torch
from transformers import TrainingArguments, get_scheduler

from olora_ray.domain.steps import global_batches, rate_factor, warmup_steps
from olora_ray.settings.declarations import StageSettings
from olora_ray.testing import tiny

SCHEDULES = {"constant": "constant_with_warmup", "linear": "linear", "cosine": "cosine"}


def factors(steps, **settings):
    return [rate_factor(StageSettings(**settings), step, steps) for step in range(steps)]


def stock_factors(schedule, warmup, steps):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    scheduler, found = get_scheduler(SCHEDULES[schedule], optimizer, warmup, steps), []
    for _ in range(steps):
        found += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    return found


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("steps", [1, 2, 7, 100])
def test_without_a_warm_up_the_rates_are_those_of_transformers(schedule, steps):
    assert factors(steps, lr_schedule=schedule) == pytest.approx(stock_factors(schedule, 0, steps))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_warm_up_is_that_of_transformers_without_its_step_at_rate_0(schedule):
    rng = np.random.default_rng(0)
    for steps, share in zip(rng.integers(4, 200, 50), rng.uniform(0.01, 0.75, 50), strict=True):
        arguments = TrainingArguments.__new__(TrainingArguments)
        arguments.warmup_steps = share
        warmup = arguments.get_warmup_steps(steps)
        ours = factors(steps, lr_schedule=schedule, warmup=share)
        assert ours == pytest.approx(stock_factors(schedule, warmup + 1, steps + 1)[1:])
        assert ours[warmup:] == pytest.approx(stock_factors(schedule, warmup, steps)[warmup:])


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("warmup", [0, 1e-9, 0.1, 0.5, 0.99, 1])
def test_every_step_learns_and_one_takes_the_full_rate(schedule, warmup):
    settings = StageSettings(lr_schedule=schedule, warmup=warmup)
    for steps in range(1, 12):
        found = factors(steps, lr_schedule=schedule, warmup=warmup)
        assert min(found) > 0
        assert max(found) == found[warmup_steps(settings, steps)] == 1
    assert rate_factor(settings, 10**9 - 1, 10**9) > 0


@pytest.mark.parametrize("steps", [1, 3, 4, 8])
def test_max_steps_overrides_the_epochs_and_keeps_their_rows(steps):
    def batches(**settings):
        return [rows.tolist() for rows in global_batches(tiny.stage(batch_size=4, **settings), 10)]

    assert batches(max_steps=steps, epochs=2) == batches(epochs=3)[:steps]
