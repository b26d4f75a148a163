from functools import partial

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.team import Team
from olora_ray.domain.steps import global_batches
from olora_ray.methods.olora import OLoRA
from olora_ray.testing import tiny
from olora_ray.testing.contract import assert_same
from olora_ray.utils.errors import InputError
from tests.engine import scenarios
from tests.engine.scenarios import ROWS, STAGES


@pytest.fixture(scope="module")
def expected():
    return scenarios.two_stages(tiny.engine)


def test_a_stage_equals_the_textbook_loop_on_stock_peft(expected):
    """Whole padded batches, the old adapter as a second branch, the penalties layer by layer."""
    old, stage, examples = expected[0].learned.state, STAGES[1], tiny.examples(ROWS, 2)
    method = OLoRA(tiny.model(), Team())
    method.begin([old], stage)
    start = method.end().state

    def config(rank):
        return LoraConfig(r=rank, lora_alpha=8, target_modules=["q", "v"])

    network = get_peft_model(tiny.network(), config(2), "old").eval()
    network.add_adapter("new", config(3))
    network.base_model.set_adapter(["old", "new"])
    factors = {}
    for key in old.keys() - {"scale"}:
        layer = network.base_model.model.get_submodule(key)
        layer.old.weight.data, layer.new.weight.data = old[key], start[key]
        factors[key] = layer.new.weight
    optimizer = torch.optim.AdamW(factors.values(), lr=0.01, weight_decay=0)

    steps = []
    for rows in global_batches(stage, ROWS):
        batch = Batch.of(examples, rows, tiny.CPU)
        fit = network(input_ids=batch.sources, attention_mask=batch.mask, labels=batch.targets).loss
        overlap = sum((old[k] @ new.T).abs().sum() for k, new in factors.items() if "_A" in k)
        size = sum(new.norm() for new in factors.values())
        (fit + 0.5 * overlap + 0.1 * size).backward()
        norm = torch.nn.utils.clip_grad_norm_(factors.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        steps.append([term.item() for term in (fit, overlap, size, norm)])

    np.testing.assert_allclose(expected[1].steps, steps, rtol=2e-4)
    for key, factor in factors.items():
        torch.testing.assert_close(expected[1].learned.state[key], factor, rtol=0, atol=2e-5)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("tokens", [1, 20, 35, 10_000])
def test_micro_batches_and_checkpointing_change_nothing(expected, tokens, checkpointing):
    new_engine = partial(tiny.engine, token_budget=tokens, gradient_checkpointing=checkpointing)
    assert_same(scenarios.two_stages(new_engine), expected)


def test_checkpointing_replays_dropout():
    stages = [tiny.stage(dropout=0.2, lora_dropout=0.2)]
    checkpointed = tiny.stream(tiny.engine(gradient_checkpointing=True), stages)
    assert_same(checkpointed, tiny.stream(tiny.engine(), stages))


@pytest.mark.parametrize("kind", ["dropout", "lora_dropout"])
def test_each_dropout_acts_on_its_own_stage_only(kind):
    engine = tiny.engine()
    before, noisy, after = (
        tiny.stream(engine, [tiny.stage(**{kind: rate})]) for rate in (0.0, 0.5, 0.0)
    )
    assert not np.allclose(noisy[0].steps, before[0].steps, rtol=1e-3)
    assert_same(after, before, tolerance=0)


def test_siblings_share_data_order_and_dropout_but_seeds_do_not():
    def losses(**settings):  # With a rate of 0 the model stands still, so only the rows tell.
        stage = tiny.stage(learning_rate=0.0, dropout=0.1, **settings)
        return tiny.stream(tiny.engine(), [stage], 20)[0].steps[:, 0]

    np.testing.assert_array_equal(losses(), losses(rank=5, lambda1=3.0, lambda2=1.0))
    assert not np.allclose(losses(), losses(seed=1), rtol=1e-3)


def test_running_out_of_memory_redoes_the_step_and_remembers_the_budget(expected):
    refused = []
    engine = tiny.engine(partial(scenarios.cramped_model, 16, refused))
    assert_same(tiny.stream(engine, STAGES, ROWS), expected)
    assert refused
    refused.clear()
    tiny.stream(engine, STAGES, ROWS)
    assert not refused


def test_a_redone_step_drops_what_the_failed_attempt_accumulated(expected):
    model, calls = tiny.model(), []
    encode = model.encode

    def fail_once_mid_step(batch, prompt):
        calls.append(batch)
        if len(calls) == 2:
            raise torch.OutOfMemoryError
        return encode(batch, prompt)

    model.encode = fail_once_mid_step
    results = scenarios.two_stages(partial(tiny.engine, lambda: model, token_budget=30))
    assert len(calls[0].sources) < STAGES[0].settings.batch_size
    assert_same(results, expected)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("one row"), RuntimeError("a bug")])
def test_errors_that_smaller_batches_cannot_cure_are_raised(error):
    def fail(batch, prompt):
        raise error

    model = tiny.model()
    model.encode = fail
    with pytest.raises(type(error), match=str(error)):
        tiny.stream(tiny.engine(lambda: model), STAGES)


def test_divergence_learns_nothing_and_leaves_the_engine_sound(expected):
    failed, afterwards = scenarios.diverging(tiny.engine)
    assert [trained.learned for trained in failed] == [None] * 3
    assert [len(trained.steps) for trained in failed] == [2, 2, 1]
    assert_same(afterwards, expected[:1], tolerance=0)


def test_the_torch_stepper_refuses_a_team_that_it_would_not_keep_in_step():
    with pytest.raises(InputError, match="backend=torch trains on one worker, not 2"):
        tiny.stream(tiny.engine(team=Team(size=2)), STAGES)
