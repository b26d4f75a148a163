"""The O-LoRA release's recipe on stock transformers and PEFT. It uses nothing of the engine."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from olora_ray.data.ascii_metrics import matches
from olora_ray.domain.examples import Examples, Tokens
from olora_ray.methods.base import State
from olora_ray.settings.declarations import Precision, StageSettings

TRAIN_BATCH = 8
SCORE_BATCH = 128


class Baseline:
    """All earlier adapters form one frozen branch beside the new one, as in the release."""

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
        self.network = get_peft_model(network, _config(settings, len(history)), "old")
        self.network.add_adapter("new", _config(settings, 1))
        self.network.base_model.set_adapter(["old", "new"])
        self._layers = {n: m for n, m in network.named_modules() if isinstance(m, LoraLayer)}
        for name, layer in self._layers.items():
            for factor, axis in ("lora_A", 0), ("lora_B", 1):
                weight = getattr(layer, factor)["old"].weight.requires_grad_(False)
                weight.copy_(torch.cat([state[f"{name}.{factor}"] for state in history], axis))
        self.network.to(device)

    def train(self, examples: Examples) -> list[float]:
        """Train one epoch on rows that are already shuffled. Returns each step's gradient norm."""
        settings = self._settings
        self.network.train()
        parameters = [p for p in self.network.parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(
            parameters, lr=settings.learning_rate, weight_decay=0.0, fused=True
        )
        norms = []
        for step in _chunks(range(len(examples)), settings.batch_size):
            batches = _chunks(step, TRAIN_BATCH)
            for rows in batches:
                labels = self._padded([examples.targets[row] for row in rows], -100)
                with self._autocast:
                    loss = self.network(**self._inputs(examples, rows), labels=labels).loss
                ((loss + self._penalty()) / len(batches)).backward()
            norms.append(torch.nn.utils.clip_grad_norm_(parameters, settings.max_grad_norm))
            optimizer.step()
            optimizer.zero_grad()
        return list(map(float, norms))

    @torch.no_grad()
    def score(self, examples: Examples, max_new_tokens: int) -> list[bool]:
        """Generate an answer to each row, and say whether it is right."""
        self.network.eval()
        texts = []
        for rows in _chunks(range(len(examples)), SCORE_BATCH):
            with self._autocast:
                tokens = self.network.generate(
                    **self._inputs(examples, rows), max_new_tokens=max_new_tokens
                )
            # The first token is the decoder's start, and no part of the answer.
            texts += self._tokenizer.batch_decode(tokens[:, 1:], skip_special_tokens=True)
        return list(map(matches, texts, examples.answers))

    def _penalty(self) -> Tensor:
        total = torch.zeros((), device=self._device)
        for layer in self._layers.values():
            a, b = layer.lora_A["new"].weight, layer.lora_B["new"].weight
            overlap = (layer.lora_A["old"].weight @ a.T).abs().sum()
            size = a.norm() + b.norm()
            total = total + self._settings.lambda1 * overlap + self._settings.lambda2 * size
        return total

    def _inputs(self, examples: Examples, rows: range) -> dict[str, Tensor]:
        tokens = self._padded([examples.sources[row] for row in rows], -1)
        return {"input_ids": tokens.clamp(min=0), "attention_mask": (tokens >= 0).long()}

    def _padded(self, rows: Sequence[Tokens], filler: int) -> Tensor:
        tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=filler).to(self._device)


def _config(settings: StageSettings, adapters: int) -> Any:
    return LoraConfig(
        r=adapters * settings.rank,
        lora_alpha=adapters * settings.alpha,
        lora_dropout=settings.lora_dropout,
        target_modules=list(settings.target_modules),
    )


def _chunks(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
