"""Models that continue their prompt, such as the LLaMA family.

Sources are padded on the left and targets on the right. So all answers start in one column, and
logits are computed only from that column on.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.decoding import Decoding
from olora_ray.backbone.model import Encoded, Layer, Model


class DecoderOnly(Model):
    """A model that reads a row's source and target as one sequence."""

    keeps_sources = False

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        logits: Tensor = self._run(encoded, targets).logits.float()
        return logits

    def traced_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        encoded, answered = self.encode(batch), batch.targets != IGNORED
        real = torch.cat([encoded.mask, answered[:, 1:]], dim=1)
        # The output layer gets only the answer's positions, and so has a mask of its own.
        return self.logits(encoded, batch.targets), [real, answered]

    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        encoded = self.encode(batch)
        layers = self._run(encoded, batch.targets, output_hidden_states=True).hidden_states
        sources = encoded.mask & (encoded.mask.cumsum(dim=1) > self.prompt_length)
        real = torch.cat([sources, batch.targets[:, 1:] != IGNORED], dim=1)
        return {("decoder", n): states[real].float() for n, states in enumerate(layers[1:], 1)}

    def decoding(self, encoded: Encoded) -> Decoding | None:
        return _Decoding(self.network, encoded)

    def _run(self, encoded: Encoded, targets: Tensor, **options: Any) -> Any:
        answers = self._embedding()(targets[:, :-1].clamp(min=0))
        mask = pad(encoded.mask, (0, answers.shape[1]), value=True)
        with self.autocast():
            return self.network(
                inputs_embeds=torch.cat([encoded.states, answers], dim=1),
                attention_mask=mask,
                position_ids=_positions(mask),
                logits_to_keep=targets.shape[1],
                use_cache=False,
                **options,
            )

    def _embedding(self) -> nn.Module:
        table: nn.Module = self.network.get_input_embeddings()
        return table

    def _encode(self, embedded: Encoded, lengths: list[int]) -> Encoded:
        """Move each row's padding to its front. With no encoder, nothing is computed yet."""
        longest = embedded.mask.shape[1]
        columns = torch.arange(longest, device=self.device)
        places = (columns + embedded.mask.sum(dim=1, keepdim=True)) % longest
        return Encoded(embedded.states.take_along_dim(places[..., None], 1), embedded.mask.flip(1))

    def _read(self, embedded: Encoded, lengths: list[int]) -> Tensor:
        output = self.network.base_model(**embedded.inputs, use_cache=False)
        states: Tensor = output.last_hidden_state
        return states

    def _generate(self, encoded: Encoded) -> list[list[int]]:
        return list(self.network.generate(**encoded.inputs).tolist())


class _Decoding:
    """Decoding through the network's own forward pass and cache."""

    def __init__(self, network: Any, encoded: Encoded) -> None:
        self._network, self._sources, self._mask = network, encoded.states, encoded.mask
        self._cache: Any = None

    def logits(self, tokens: Tensor | None) -> Tensor:
        inputs = self._sources
        if tokens is not None:
            inputs = self._network.get_input_embeddings()(tokens[:, None])
            self._mask = pad(self._mask, (0, 1), value=True)
        output = self._network(
            inputs_embeds=inputs,
            attention_mask=self._mask,
            position_ids=_positions(self._mask)[:, -inputs.shape[1] :],
            cache=self._cache,
            logits_to_keep=1,
            use_cache=True,
        )
        self._cache = output.cache
        scores: Tensor = output.logits[:, -1]
        return scores

    def keep(self, rows: Tensor) -> None:
        self._mask = self._mask[rows]
        self._cache.reorder_cache(rows)


def _positions(mask: Tensor) -> Tensor:
    return (mask.cumsum(dim=1) - 1).clamp(min=0)
