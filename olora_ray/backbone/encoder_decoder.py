"""Models with an encoder. T5 runs on a forward pass of our own, the others on theirs."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import StoppingCriteriaList, T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from olora_ray.backbone import t5
from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.model import Encoded, Layer, Model


class EncoderDecoder(Model):
    keeps_sources = True

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        inputs = self.network.prepare_decoder_input_ids_from_labels(targets)
        with self.autocast():
            if self._is_t5:
                return t5.logits(self.network, encoded.states, encoded.mask, inputs).float()
            output = self.network(**_inputs(encoded), decoder_input_ids=inputs, use_cache=False)
        logits: Tensor = output.logits.float()
        return logits

    def plain_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        length = batch.targets.shape[1]
        targets = pad(batch.targets, (0, int(length == batch.mask.shape[1])), value=IGNORED)
        return self._run(batch, targets).logits[:, :length].float(), [
            batch.mask,
            targets != IGNORED,
        ]

    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        output = self._run(batch, batch.targets, output_hidden_states=True)
        stacks = {
            "encoder": (output.encoder_hidden_states, batch.mask),
            "decoder": (output.decoder_hidden_states, batch.targets != IGNORED),
        }
        return {
            (stack, layer): states[:, -real.shape[1] :][real].float()
            for stack, (layers, real) in stacks.items()
            for layer, states in enumerate(layers[1:], 1)  # The first entry is the embedding.
        }

    def _run(self, batch: Batch, targets: Tensor, **options: Any) -> Any:
        embedded = self._embed(batch)
        with self.autocast():
            return self.network(
                inputs_embeds=embedded.states,
                attention_mask=embedded.mask,
                decoder_input_ids=self.network.prepare_decoder_input_ids_from_labels(targets),
                use_cache=False,
                **options,
            )

    @property
    def _is_t5(self) -> bool:
        return type(self.network) is T5ForConditionalGeneration

    def _embedding(self) -> nn.Module:
        table: nn.Module = self.network.get_encoder().get_input_embeddings()
        return table

    def _encode(self, embedded: Encoded, lengths: list[int]) -> Encoded:
        return Encoded(self._read(embedded, lengths), embedded.mask)

    def _read(self, embedded: Encoded, lengths: list[int]) -> Tensor:
        encoder = self.network.get_encoder()
        if self._is_t5:
            return t5.encode(encoder, embedded.states, embedded.mask, lengths)
        output = encoder(inputs_embeds=embedded.states, attention_mask=embedded.mask)
        states: Tensor = output.last_hidden_state
        return states

    def _generate(self, encoded: Encoded, stops: StoppingCriteriaList) -> Tensor:
        tokens: Tensor = self.network.generate(**_inputs(encoded), stopping_criteria=stops)
        return tokens[:, 1:]


def _inputs(encoded: Encoded) -> dict[str, Any]:
    return {"encoder_outputs": BaseModelOutput(encoded.states), "attention_mask": encoded.mask}
