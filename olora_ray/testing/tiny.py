"""Builders of tiny random models, rows and stages for tests. They need no file and no network."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM, T5Config, T5ForConditionalGeneration

from olora_ray.backbone import demo_model as demo
from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.global_state import restoring_generators, seed_generators
from olora_ray.backbone.loading import wrap
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.engine.engine import Engine
from olora_ray.engine.training import Trained
from olora_ray.methods.base import State
from olora_ray.settings.declarations import Execution, Precision, StageSettings, StatisticsSettings

CPU = torch.device("cpu")
TOKENIZER = demo.tokenizer()
_SETTINGS = {"rank": 2, "alpha": 8, "learning_rate": 0.01, "batch_size": 4}
_SETTINGS |= {"dropout": 0.0, "lora_dropout": 0.0}


def network(seed: int = 0, **config: Any) -> Any:
    """Build a T5 whose projections are 16 → 12, so that a transposed factor is noticed."""
    shape = {"d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 32, "num_layers": 1}
    with restoring_generators(CPU):
        seed_generators(CPU, seed)
        config = T5Config(vocab_size=len(TOKENIZER), decoder_start_token_id=0, **shape | config)
        return T5ForConditionalGeneration(config).eval()


def model(precision: Precision = "fp32", seed: int = 0, **config: Any) -> Model:
    """Return `network` as a `Model`, with a tiny embedder and extractor."""
    return _with_helpers(wrap(network(seed, **config), TOKENIZER, precision, CPU))


@cache
def embedder() -> Embedder:
    """Return an embedder that reads a text as little more than a bag of words."""
    return Embedder(demo.network(128), TOKENIZER, CPU)


@cache
def extractor() -> Model:
    return model()


def _with_helpers(main: Model) -> Model:
    main.embedder, main.extractor = embedder, extractor
    return main


def llama(precision: Precision = "fp32", **config: Any) -> Model:
    """Build a LLaMA whose q is 32 → 32 and v is 32 → 16, as 4 heads share 2 key-value heads."""
    shape: dict[str, float] = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    shape |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
    with restoring_generators(CPU):
        seed_generators(CPU, 0)
        config = LlamaConfig(vocab_size=len(TOKENIZER), eos_token_id=1, **shape | config)
        return _with_helpers(wrap(LlamaForCausalLM(config), TOKENIZER, precision, CPU))


def engine(
    load: Callable[[], Model] = model,
    team: Team | None = None,
    method: str = "olora",
    **execution: Any,
) -> Engine:
    """Return an engine that steps with plain PyTorch, unless `execution` says otherwise."""
    execution.setdefault("backend", "torch")
    return Engine(load, method, Execution(**execution), team or Team())


def stage(position: int = 1, seed: int = 0, **settings: Any) -> Stage:
    name = f"task{position}"
    return Stage(
        name, "parent", position, name, seed, "rows", StageSettings.of(**_SETTINGS | settings)
    )


def tokenised(
    prompts: Sequence[str],
    answers: Sequence[str],
    options: Sequence[str] = (),
    tokenizer: Any = TOKENIZER,
) -> Examples:
    sources, targets = (
        tuple(np.array(row, dtype=np.int32) for row in tokenizer(list(texts))["input_ids"])
        for texts in (prompts, answers)
    )
    return Examples(tuple(range(len(sources))), sources, targets, tuple(answers), tuple(options))


def examples(count: int = 10, seed: int = 0) -> Examples:
    """Return random rows, whose sources and targets both vary in length."""
    rng = np.random.default_rng(seed)
    options = ("True", "very positive", "very very negative")
    prompts = [" ".join(rng.choice(demo.WORDS, rng.integers(2, 12))) for _ in range(count)]
    return tokenised(prompts, [options[i] for i in rng.integers(3, size=count)], options)


def train(engine: Engine, history: Sequence[State], next_stage: Stage, rows: Examples) -> Trained:
    """Train one stage. If it needs the statistics of the earlier tasks, measure those first."""
    needs = engine.method_class.needs_statistics(next_stage.settings)
    old = old_tasks(engine, history, next_stage.settings.statistics, len(rows)) if needs else ()
    return engine.train(history, next_stage, rows, old)


def old_tasks(
    engine: Engine, history: Sequence[State], settings: StatisticsSettings, count: int = 10
) -> list[State]:
    """Measure the statistics of each stage of `history`, on the rows that `stream` gives it."""
    return [
        engine.statistics(history[:position], stage(position), examples(count, position), settings)
        for position in range(1, len(history) + 1)
    ]


def stream(
    engine: Engine, stages: Iterable[Stage], count: int = 10, history: Iterable[State] = ()
) -> list[Trained]:
    """Train `stages` one after another, each on `count` random rows of its own."""
    history, results = list(history), []
    for next_stage in stages:
        results.append(train(engine, history, next_stage, examples(count, next_stage.position)))
        history += states(results[-1:])
    return results


def states(results: Sequence[Trained]) -> list[State]:
    """Return the state that each stage learned, and assert that none diverged."""
    assert all(trained.learned for trained in results), "a stage diverged"
    return [trained.learned.state for trained in results if trained.learned]
