"""What a careful user would write on stock transformers and PEFT. It uses nothing of the engine.

Earlier adapters are merged into the weights, the rows of a step are grouped by length, and the
penalties count once a step. `benchmarks.speed` finds the best batch size for each task.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from olora_ray.data.ascii_metrics import matches
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.methods.base import State
from olora_ray.settings.declarations import Precision, StageSettings


class Peer:
    """The tuned rival. `size` is the number of rows in a forward pass."""

    def __init__(
        self,
        network: Any,
        tokenizer: Any,
        history: Sequence[State],
        settings: StageSettings,
        precision: Precision,
        device: torch.device,
    ) -> None:
        self._tokenizer, self._settings, self._device = tokenizer, settings, device
        self._autocast = torch.autocast(device.type, torch.bfloat16, precision == "bf16")
        names = [key.removesuffix(".lora_A") for key in history[0] if key.endswith(".lora_A")]
        self._old = {n: torch.cat([s[f"{n}.lora_A"] for s in history]).to(device) for n in names}
        with torch.no_grad():
            for state, name in product(history, names):
                update = state[f"{name}.lora_B"] @ state[f"{name}.lora_A"]
                network.get_submodule(name).weight += state["scale"] * update
        self.network = network.to(device)

    def train(self, examples: Examples, size: int, most_tokens: float = math.inf) -> list[float]:
        """Train one epoch on rows that are already shuffled. Returns each step's gradient norm.

        A pass takes fewer rows than `size` if they would hold more than `most_tokens`.
        """
        settings = self._settings
        config = LoraConfig(
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.lora_dropout,
            target_modules=list(settings.target_modules),
        )
        adapted = get_peft_model(self.network, config).train()
        parameters = [p for p in adapted.parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(
            parameters, settings.learning_rate, weight_decay=0, fused=True
        )
        norms = []
        for start in range(0, len(examples), settings.batch_size):
            step = range(len(examples))[start : start + settings.batch_size]
            tokens = sum(len(examples.targets[row]) for row in step)
            for rows in _by_length(examples, step, size, most_tokens):
                labels = self._padded([examples.targets[row] for row in rows], -100)
                with self._autocast:
                    loss = adapted(**self._inputs(examples, rows), labels=labels).loss
                (loss * sum(len(examples.targets[row]) for row in rows) / tokens).backward()
            self._penalty().backward()
            norms.append(torch.nn.utils.clip_grad_norm_(parameters, settings.max_grad_norm))
            optimizer.step()
            optimizer.zero_grad()
        adapted.unload()
        return list(map(float, norms))

    @torch.inference_mode()
    def score(self, examples: Examples, max_new_tokens: int, size: int) -> list[bool]:
        """Generate an answer to each row, and say whether it is right."""
        self.network.eval()
        texts: dict[int, str] = {}
        for rows in _by_length(examples, range(len(examples)), size):
            with self._autocast:
                inputs = self._inputs(examples, rows)
                tokens = self.network.generate(**inputs, max_new_tokens=max_new_tokens)
            said = self._tokenizer.batch_decode(tokens[:, 1:], skip_special_tokens=True)
            texts |= dict(zip(rows, said, strict=True))
        return [matches(texts[row], answer) for row, answer in enumerate(examples.answers)]

    def _penalty(self) -> Tensor:
        layers = {n: m for n, m in self.network.named_modules() if isinstance(m, LoraLayer)}
        a = torch.stack([layer.lora_A["default"].weight for layer in layers.values()])
        b = torch.stack([layer.lora_B["default"].weight for layer in layers.values()])
        overlap = (torch.stack([self._old[name] for name in layers]) @ a.mT).abs().sum()
        size = sum(torch.linalg.vector_norm(factor, dim=(1, 2)).sum() for factor in (a, b))
        return self._settings.lambda1 * overlap + self._settings.lambda2 * size

    def _inputs(self, examples: Examples, rows: list[int]) -> dict[str, Tensor]:
        tokens = self._padded([examples.sources[row] for row in rows], -1)
        return {"input_ids": tokens.clamp(min=0), "attention_mask": (tokens >= 0).long()}

    def _padded(self, rows: Sequence[Tokens], filler: int) -> Tensor:
        tensors = [torch.from_numpy(np.asarray(row, np.int64)) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=filler).to(self._device)


def _by_length(
    examples: Examples, rows: range, size: int, most_tokens: float = math.inf
) -> Iterator[list[int]]:
    ordered = sorted(rows, key=lambda row: -len(examples.sources[row]))
    while ordered:
        count = max(int(min(size, most_tokens / len(examples.sources[ordered[0]]))), 1)
        yield ordered[:count]
        del ordered[:count]
