"""Models that continue their prompt, such as the LLaMA family.

Sources are padded on the left and targets on the right. So all answers start in one column, and
logits are computed from there on alone.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.decoding import Decoding
from olora_ray.backbone.model import Encoded, Layer, Model


class DecoderOnly(Model):
    keeps_sources = False

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        logits: Tensor = self._run(encoded, targets).logits.float()
        return logits

    def plain_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        encoded, answered = self.encode(batch), batch.targets != IGNORED
        real = torch.cat([encoded.mask, answered[:, 1:]], dim=1)
        return self.logits(encoded, batch.targets), [real, answered]  # The head sees the second.

    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        encoded = self.encode(batch)
        layers = self._run(encoded, batch.targets, output_hidden_states=True).hidden_states
        sources = encoded.mask & (encoded.mask.cumsum(dim=1) > self.prompt_length)
        real = torch.cat([sources, batch.targets[:, 1:] != IGNORED], dim=1)
        return {("decoder", n): states[real].float() for n, states in enumerate(layers[1:], 1)}

    def decoding(self, encoded: Encoded) -> Decoding | None:
        return _Decoding(self.network, encoded)

    def _run(self, encoded: Encoded, targets: Tensor, **options: Any) -> Any:
        said = self._embedding()(targets[:, :-1].clamp(min=0))
        mask = pad(encoded.mask, (0, said.shape[1]), value=True)
        with self.autocast():
            return self.network(
                inputs_embeds=torch.cat([encoded.states, said], dim=1),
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
        """Nothing is computed yet: each row's padding only moves to its front."""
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
