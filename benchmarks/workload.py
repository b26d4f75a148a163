"""The model, rows and earlier adapters that a benchmark runs on.

Only `Real` imports the data layer, so `Random` runs wherever the engine does.
"""

import argparse
import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedTokenizerFast,
    T5Config,
    T5ForConditionalGeneration,
)
from transformers.utils import logging

from olora_ray.backbone.loading import wrap
from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.domain.ids import digest
from olora_ray.domain.stage import Stage
from olora_ray.engine.engine import Engine
from olora_ray.methods.base import State
from olora_ray.settings.declarations import Execution, Precision, StageSettings

Part = Literal["train", "test"]

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
SETTINGS = StageSettings(lambda1=0.5, lambda2=0.1)
LENGTHS: dict[str, dict[str, list[int]]] = json.loads(
    Path(__file__).with_name("lengths.json").read_text()
)
TASKS = list(LENGTHS)
SHAPES = {
    "large": {"d_model": 1024, "d_ff": 4096, "num_heads": 16, "num_layers": 24},
    "small": {"d_model": 512, "d_ff": 2048, "num_heads": 8, "num_layers": 6},
    "tiny": {"d_model": 64, "d_ff": 256, "num_heads": 2, "num_layers": 2, "vocab_size": 512},
}


class Workload(ABC):
    """A model and its rows."""

    @abstractmethod
    def network(self) -> Any: ...

    @abstractmethod
    def tokenizer(self) -> Any: ...

    @abstractmethod
    def examples(self, task: str, part: Part, count: int, seed: int = 0) -> Examples:
        """Return a random sample of a task's rows, shuffled."""

    @abstractmethod
    def max_new_tokens(self, examples: Examples) -> int: ...

    def prepare(self) -> None:  # noqa: B027 (optional)
        """Make whatever `history` needs. Call it once before that."""

    def history(self, network: Any, count: int) -> list[State]:
        """Return the states of `count` earlier tasks."""
        return faint_adapters(network, count)

    def engine(self, precision: Precision = "fp32", **execution: Any) -> Engine:
        return Engine(
            lambda: wrap(self.network(), self.tokenizer(), precision, DEVICE),
            "olora",
            Execution(**{"backend": "torch", **execution}),
            Team(DEVICE),
        )


@dataclass(frozen=True)
class Real(Workload):
    """A pretrained model on the benchmark's real rows."""

    model: str
    data: Path
    adapter: Path
    """Where the trained adapter is kept."""

    def __str__(self) -> str:
        return f"{self.model} on the rows in {self.data}"

    def network(self) -> Any:
        logging.disable_progress_bar()
        return AutoModelForSeq2SeqLM.from_pretrained(
            self.model, dtype=torch.float32, use_safetensors=True
        )

    def tokenizer(self) -> Any:
        return AutoTokenizer.from_pretrained(self.model)

    def examples(
        self,
        task: str,
        part: Part,
        count: int,
        seed: int = 0,
        row_characters: int | None = None,
        tokens: int = 512,
    ) -> Examples:
        from olora_ray.data.sources import open_source
        from olora_ray.data.tokens import tokenise
        from olora_ray.settings.declarations import PromptSettings

        source = open_source(self.data)
        rows = source.rows(task, part)
        rows = [rows[i] for i in np.random.default_rng(seed).permutation(len(rows))[:count]]
        rows = [row._replace(text=row.text[:row_characters]) for row in rows]
        return tokenise(source.task(task), rows, _tokenizer_of(self), PromptSettings(tokens))

    def max_new_tokens(self, examples: Examples) -> int:
        return 50

    def prepare(self) -> None:
        """Train one adapter on all 15 tasks, so that the model answers and stops."""
        file = self.adapter
        if not file.exists():
            print(f"Training an adapter on all tasks, to keep in {file}", flush=True)
            parts = [self.examples(task, "train", 48, row_characters=100) for task in TASKS]
            rows = Examples.joined(parts)
            learned = self.engine().train([], stage(1, batch_size=8, lambda2=0.0), rows).learned
            assert learned is not None
            file.parent.mkdir(parents=True, exist_ok=True)
            save_file(learned.state, file)

    def history(self, network: Any, count: int) -> list[State]:
        return [load_file(self.adapter), *faint_adapters(network, count - 1)]


@dataclass(frozen=True)
class Random(Workload):
    """Random weights and random tokens, with the lengths of the real rows."""

    shape: str

    def __str__(self) -> str:
        return f"a random T5 of shape '{self.shape}' on random tokens"

    def _config(self) -> Any:
        # A random T5 repeats its first token. Padding would read as an answer yet to begin.
        return T5Config(decoder_start_token_id=2, **SHAPES[self.shape])

    def network(self) -> Any:
        torch.manual_seed(0)
        return T5ForConditionalGeneration(self._config())

    def tokenizer(self) -> Any:
        words = ["<pad>", "</s>", *(f"w{i}" for i in range(2, self._config().vocab_size))]
        splitter = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}))
        splitter.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return PreTrainedTokenizerFast(
            tokenizer_object=splitter, pad_token="<pad>", eos_token="</s>"
        )

    def examples(self, task: str, part: Part, count: int, seed: int = 0) -> Examples:
        rng = np.random.default_rng([seed, TASKS.index(task), part == "test"])
        vocabulary = self._config().vocab_size

        def draw(quantiles: list[int]) -> tuple[Any, ...]:
            shares = np.linspace(0, 1, len(quantiles))
            lengths = np.interp(rng.random(count), shares, quantiles).round().astype(int)
            rows = (np.append(rng.integers(3, vocabulary, n - 1), 1) for n in lengths)
            return tuple(row.astype(np.int32) for row in rows)

        sources, targets = draw(LENGTHS[task]["source"]), draw(LENGTHS[task]["target"])
        answers = tuple(" ".join(f"w{token}" for token in row[:-1]) for row in targets)
        return Examples(tuple(range(count)), sources, targets, answers)

    def max_new_tokens(self, examples: Examples) -> int:
        """Return the length at which a trained model would stop. A random one never does."""
        return max(map(len, examples.targets))


_tokenizer_of = cache(Real.tokenizer)


def stage(position: int, **settings: Any) -> Stage:
    return Stage("stage", "parent", position, "task", 0, "rows", replace(SETTINGS, **settings))


def faint_adapters(network: Any, count: int) -> list[State]:
    """Make adapters that cost what learned ones do, and barely change the model's answers."""
    generator = torch.Generator().manual_seed(0)
    states = [{"scale": torch.tensor([SETTINGS.alpha / SETTINGS.rank])} for _ in range(count)]
    for name, layer in network.named_modules():
        if name.rpartition(".")[2] in SETTINGS.target_modules:
            for state in states:
                a = torch.randn(SETTINGS.rank, layer.in_features, generator=generator)
                b = torch.randn(layer.out_features, SETTINGS.rank, generator=generator)
                state[f"{name}.lora_A"] = a * (3 * layer.in_features) ** -0.5
                state[f"{name}.lora_B"] = b * 1e-5
    return states


def parser_for(description: str | None) -> argparse.ArgumentParser:
    """Make a parser with the flags that `workload_of` reads."""
    parser = argparse.ArgumentParser(description=description)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="a benchmark folder")
    source.add_argument("--random", choices=SHAPES, help="random weights of this shape instead")
    parser.add_argument("--model", default="google-t5/t5-small", help="used with --data")
    parser.add_argument(
        "--cache", type=Path, default=Path("build/benchmarks"), help="keeps the trained adapter"
    )
    return parser


def workload_of(args: argparse.Namespace) -> Workload:
    if args.random:
        return Random(args.random)
    name = digest(args.model, str(args.data.resolve()))
    return Real(args.model, args.data, args.cache / f"{name}.safetensors")
