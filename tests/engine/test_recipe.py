"""Optimizers, schedules, weight decay and `max_steps`, on plain PyTorch. See also test_zero.py."""

from functools import partial
from itertools import product

import pytest
import torch
from peft import LoraConfig, get_peft_model
from torch.optim.optimizer import register_optimizer_step_pre_hook
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.team import Team
from olora_ray.domain.steps import global_batches
from olora_ray.engine.optimizers import build_optimizer
from olora_ray.methods import method_class
from olora_ray.methods.olora import OLoRA
from olora_ray.methods.seqft import SeqFT
from olora_ray.testing import tiny
from olora_ray.testing.contract import Case, assert_same
from olora_ray.utils.errors import InputError
from tests.methods import cases

ROWS, STEPS = 11, 8
STOCK_NAMES = {"adamw": "adamw_torch", "adafactor": "adafactor", "sgd": "sgd"}


def stock_trainer(network, folder, **arguments):
    return Trainer(network, TrainingArguments(folder, use_cpu=True, report_to=[], **arguments))


def train_as_stock(network, stage, folder):
    """Train with the optimizer and the scheduler that transformers' `Trainer` builds."""
    settings, examples = stage.settings, tiny.examples(ROWS, 1)
    trainer = stock_trainer(
        network,
        folder,
        optim=STOCK_NAMES[settings.optimizer],
        learning_rate=settings.learning_rate,
        weight_decay=settings.weight_decay,
        lr_scheduler_type=settings.lr_schedule,
        warmup_steps=3 if settings.warmup else 0,
    )
    skipped = 1 if settings.warmup else 0  # Its warm-up opens with a step at rate 0.
    trainer.create_optimizer_and_scheduler(STEPS + skipped)
    for _ in range(skipped):
        trainer.optimizer.step()
        trainer.lr_scheduler.step()
    for rows in global_batches(stage, ROWS):
        batch = Batch.of(examples, rows, tiny.CPU)
        output = network(input_ids=batch.sources, attention_mask=batch.mask, labels=batch.targets)
        output.loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), settings.max_grad_norm)
        trainer.optimizer.step()
        trainer.lr_scheduler.step()
        network.zero_grad()


RECIPES = [
    {"optimizer": optimizer, "lr_schedule": schedule, "warmup": warmup}
    | {"weight_decay": 0.5, "max_steps": STEPS}
    for optimizer, (schedule, warmup) in product(
        STOCK_NAMES, [("constant", 0.0), ("linear", 0.0), ("cosine", 0.25)]
    )
]


def name_of(recipe):
    return f"{recipe['optimizer']}-{recipe['lr_schedule']}"


@pytest.mark.parametrize("recipe", RECIPES, ids=name_of)
def test_a_lora_learns_what_the_stock_optimizer_and_scheduler_teach_it(recipe, tmp_path):
    stage, method = tiny.stage(**recipe), OLoRA(tiny.model(), Team())
    method.begin([], stage)
    start = method.end().state
    config = LoraConfig(r=2, lora_alpha=8, target_modules=["q", "v"])
    network, factors = get_peft_model(tiny.network(), config).eval(), {}
    for key in start.keys() - {"scale"}:
        factors[key] = network.base_model.model.get_submodule(key).default.weight
        factors[key].data = start[key]
    train_as_stock(network, stage, tmp_path)

    (ours,) = tiny.stream(tiny.engine(), [stage], ROWS)
    assert len(ours.steps) == STEPS
    for key, factor in factors.items():
        torch.testing.assert_close(ours.learned.state[key], factor, rtol=0, atol=1e-5)


@pytest.mark.parametrize("recipe", RECIPES, ids=name_of)
def test_all_weights_learn_what_the_stock_optimizer_and_scheduler_teach_them(recipe, tmp_path):
    stage, network = tiny.stage(trainable="full", learning_rate=0.003, **recipe), tiny.network()
    train_as_stock(network, stage, tmp_path)
    (ours,) = tiny.states(tiny.stream(tiny.engine(method="seqft"), [stage], ROWS))
    torch.testing.assert_close(ours, dict(network.named_parameters()), rtol=0, atol=2e-5)


def gpt2():
    config = GPT2Config(vocab_size=len(tiny.TOKENIZER), n_embd=8, n_layer=1, n_head=2)
    return wrap(GPT2LMHeadModel(config), tiny.TOKENIZER, "fp32", tiny.CPU)


@pytest.mark.parametrize("load", [tiny.model, tiny.llama, gpt2])
def test_weight_decay_spares_the_biases_and_norms_that_transformers_spares(load, tmp_path):
    stage, method = tiny.stage(trainable="full", weight_decay=0.1), SeqFT(load(), Team())
    method.begin([], stage)
    network = method.model.network
    names = {weight: name for name, weight in network.named_parameters()}
    found = {
        names[weight]: group["weight_decay"]
        for group in build_optimizer(method, stage.settings).param_groups
        for weight in group["params"]
    }
    decaying = stock_trainer(network, tmp_path).get_decay_parameter_names(network)
    assert found == {name: 0.1 if name in decaying else 0 for name in names.values()}
    assert set(found.values()) == {0, 0.1}


def test_a_single_step_takes_the_full_rate_under_any_schedule():
    def learned(**recipe):
        return tiny.stream(tiny.engine(), [tiny.stage(max_steps=1, **recipe)])

    assert learned()[0].learned.update_norm > 0
    assert_same(learned(lr_schedule="cosine", warmup=0.5), learned(), tolerance=0)


@pytest.mark.parametrize("case", cases.CASES)
def test_each_phase_of_every_method_takes_max_steps_along_a_schedule_of_its_own(case):
    rates = []

    def note(optimizer, *_):
        (rate,) = {group["lr"] for group in optimizer.param_groups}
        rates.append((type(optimizer), rate))

    recipe = {"optimizer": "sgd", "lr_schedule": "linear", "warmup": 0.2, "max_steps": 3}
    with register_optimizer_step_pre_hook(note):
        results = cases.short_stream(tiny.engine, case, weight_decay=0.1, **recipe)
    checked = Case(cases.method_of(case), cases.CASES[case])
    peaks = [
        phase.settings.learning_rate
        for earlier in range(len(results))
        for phase in method_class(checked.method).phases(checked.stage(earlier + 1), earlier)
    ]
    assert rates == [(torch.optim.SGD, peak * share) for peak in peaks for share in (0.5, 1, 0.5)]
    assert all(state for state in tiny.states(results))


def test_lfpt5_takes_adafactor_unless_another_optimizer_is_named():
    learned = partial(cases.short_stream, tiny.engine, "lfpt5")
    assert_same(learned(optimizer="adafactor"), learned(), tolerance=0)
    with pytest.raises(AssertionError):
        assert_same(learned(optimizer="adamw"), learned(), tolerance=1e-3)


def test_weight_decay_is_refused_for_a_methods_own_optimizer_that_has_none():
    class Resilient(OLoRA):
        def optimizer(self, parameters, rate):
            return torch.optim.Rprop(parameters, rate)

    method = Resilient(tiny.model(), Team())
    method.begin([], stage := tiny.stage(weight_decay=0.1))
    with pytest.raises(InputError, match=r"weight_decay is 0\.1, but .* Rprop, has none"):
        build_optimizer(method, stage.settings)
