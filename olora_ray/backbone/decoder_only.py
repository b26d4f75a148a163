"""Models that continue their prompt, such as the LLaMA family.

Sources are padded on the left and targets on the right. So all answers start in one column, and
logits are computed from there on alone.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import StoppingCriteriaList

from olora_ray.backbone.batch import IGNORED, Batch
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

    def _run(self, encoded: Encoded, targets: Tensor, **options: Any) -> Any:
        said = self._embedding()(targets[:, :-1].clamp(min=0))
        mask = pad(encoded.mask, (0, said.shape[1]), value=True)
        with self.autocast():
            return self.network(
                inputs_embeds=torch.cat([encoded.states, said], dim=1),
                attention_mask=mask,
                position_ids=(mask.cumsum(dim=1) - 1).clamp(min=0),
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
        output = self.network.base_model(
            inputs_embeds=embedded.states, attention_mask=embedded.mask, use_cache=False
        )
        states: Tensor = output.last_hidden_state
        return states

    def _generate(self, encoded: Encoded, stops: StoppingCriteriaList) -> Tensor:
        tokens: Tensor = self.network.generate(
            inputs_embeds=encoded.states,
            attention_mask=encoded.mask.long(),
            stopping_criteria=stops,
        )
        return tokens
