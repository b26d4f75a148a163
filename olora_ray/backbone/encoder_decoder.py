"""Models with an encoder. T5 takes our own forward pass, and others that of transformers."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from transformers import T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from olora_ray.backbone import t5
from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.decoding import Decoding
from olora_ray.backbone.generation import shifted
from olora_ray.backbone.model import Encoded, Layer, Model
from olora_ray.backbone.t5_decoding import T5Decoding


class EncoderDecoder(Model):
    """A model that encodes a row's source once, and decodes any number of targets from that."""

    keeps_sources = True

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        inputs = shifted(self.network, targets)
        with self.autocast():
            if self._is_t5:
                return t5.logits(self.network, encoded.states, encoded.mask, inputs).float()
            output = self.network(**_inputs(encoded), decoder_input_ids=inputs, use_cache=False)
        logits: Tensor = output.logits.float()
        return logits

    def traced_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        masks, targets = [batch.mask], batch.targets
        if self._is_t5:
            masks.append(t5.packed_mask(self.network.encoder, batch.mask, batch.lengths))
        while targets.numel() in [mask.numel() for mask in masks]:  # Its mask must differ in size.
            targets = pad(targets, (0, 1), value=IGNORED)
        logits = self.logits(self.encode(batch), targets)[:, : batch.targets.shape[1]]
        return logits, [*masks, targets != IGNORED]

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

    def decoding(self, encoded: Encoded) -> Decoding | None:
        if self._is_t5:
            return T5Decoding(self.network, encoded.states, encoded.mask)
        return _Decoding(self.network, encoded, self._start(len(encoded.mask)))

    def _run(self, batch: Batch, targets: Tensor, **options: Any) -> Any:
        return self._run_embedded(self._embed(batch), targets, **options)

    def _run_embedded(self, embedded: Encoded, targets: Tensor, **options: Any) -> Any:
        with self.autocast():
            return self.network(
                **embedded.inputs,
                decoder_input_ids=shifted(self.network, targets),
                use_cache=False,
                **options,
            )

    def _start(self, rows: int) -> Tensor:
        """Return the decoder's first input: (rows, 1). For mBART it is the answer's last token."""
        ends = torch.full((rows, 1), self.tokenizer.eos_token_id, device=self.device)
        return shifted(self.network, ends)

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
        output = encoder(**embedded.inputs)
        states: Tensor = output.last_hidden_state
        return states

    def _generate(self, encoded: Encoded) -> list[list[int]]:
        return self._answers(_inputs(encoded))

    def _answers(self, inputs: dict[str, Any]) -> list[list[int]]:
        self.network.generation_config.decoder_start_token_id = int(self._start(1))
        return list(self.network.generate(**inputs)[:, 1:].tolist())


class _Decoding:
    """Decoding through the network's own forward pass and cache."""

    def __init__(self, network: Any, encoded: Encoded, start: Tensor) -> None:
        self._network, self._encoded, self._start = network, encoded, start
        self._cache: Any = None

    def logits(self, tokens: Tensor | None) -> Tensor:
        output = self._network(
            **_inputs(self._encoded),
            decoder_input_ids=self._start if tokens is None else tokens[:, None],
            cache=self._cache,
            use_cache=True,
        )
        self._cache = output.cache
        scores: Tensor = output.logits[:, -1]
        return scores

    def keep(self, rows: Tensor) -> None:
        self._encoded = self._encoded[rows]
        self._cache.reorder_cache(rows)


def _inputs(encoded: Encoded) -> dict[str, Any]:
    return {"encoder_outputs": BaseModelOutput(encoded.states), "attention_mask": encoded.mask}
