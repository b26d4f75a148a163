"""Builders of a tiny random T5, its rows and its stages. They need no file and no network."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM, T5Config, T5ForConditionalGeneration

from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.team import Team
from olora_ray.demo import model as demo
from olora_ray.engine.engine import Engine
from olora_ray.recipe import Examples, Execution, Stage, StageSettings

CPU = torch.device("cpu")
TOKENIZER = demo.tokenizer()
SETTINGS = StageSettings(
    rank=2, alpha=8, learning_rate=0.01, batch_size=4, dropout=0.0, lora_dropout=0.0
)


def network(seed=0, **config):
    """Its projections are 16 → 12, so that a transposed factor cannot go unnoticed."""
    shape = {"d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 32, "num_layers": 1}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        config = T5Config(vocab_size=len(TOKENIZER), decoder_start_token_id=0, **shape | config)
        return T5ForConditionalGeneration(config).eval()


def model(precision="fp32", seed=0, **config):
    return _with_helpers(wrap(network(seed, **config), TOKENIZER, precision, CPU))


@cache
def embedder():
    """It reads a text as little more than a bag of words."""
    return Embedder(demo.network(128), TOKENIZER, CPU)


@cache
def extractor():
    return model()


def _with_helpers(main):
    main.embedder, main.extractor = embedder, extractor
    return main


def llama(precision="fp32", **config):
    """Four query heads share two key-value heads, so q is 32 → 32 but v is 32 → 16."""
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = LlamaConfig(vocab_size=len(TOKENIZER), eos_token_id=1, **shape | config)
        return _with_helpers(wrap(LlamaForCausalLM(config), TOKENIZER, precision, CPU))


def engine(load=model, team=None, backend="torch", method="olora", **execution):
    return Engine(load, method, Execution(backend=backend, **execution), team or Team())


def stage(position=1, seed=0, **settings):
    name = f"task{position}"
    return Stage(name, "parent", position, name, seed, "rows", replace(SETTINGS, **settings))


def tokenised(prompts, answers, options=(), tokenizer=TOKENIZER):
    sources, targets = (
        tuple(np.array(row, dtype=np.int32) for row in tokenizer(list(texts))["input_ids"])
        for texts in (prompts, answers)
    )
    return Examples(tuple(range(len(sources))), sources, targets, tuple(answers), tuple(options))


def examples(count=10, seed=0):
    """Random rows, whose sources and targets both vary in length."""
    rng = np.random.default_rng(seed)
    options = ("True", "very positive", "very very negative")
    prompts = [" ".join(rng.choice(demo.WORDS, rng.integers(2, 12))) for _ in range(count)]
    return tokenised(prompts, [options[i] for i in rng.integers(3, size=count)], options)


def train(engine, history, next_stage, rows):
    """With the statistics of the earlier tasks, if the stage needs them."""
    needs = engine._method_class.needs_statistics(next_stage.settings)
    old = old_tasks(engine, history, next_stage.settings.statistics, len(rows)) if needs else ()
    return engine.train(history, next_stage, rows, old)


def old_tasks(engine, history, recipe, count=10):
    return [
        engine.statistics(history[:position], stage(position), examples(count, position), recipe)
        for position in range(1, len(history) + 1)
    ]


def stream(engine, stages, count=10, history=()):
    """Train `stages` one after another, each on rows of its own. Returns their `Trained`."""
    history, results = list(history), []
    for next_stage in stages:
        results.append(train(engine, history, next_stage, examples(count, next_stage.position)))
        history.append(results[-1].learned.state)
    return results


def states(results):
    return [trained.learned.state for trained in results]
