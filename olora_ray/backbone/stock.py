"""The forward pass of transformers, for a model on which our faster one gives other logits.

It passes token ids, padded on the right, and computes the logits of every position.
"""

import logging
from collections import defaultdict
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from olora_ray.backbone.batch import IGNORED, Batch
from olora_ray.backbone.decoder_only import DecoderOnly
from olora_ray.backbone.encoder_decoder import EncoderDecoder
from olora_ray.backbone.model import Encoded, Layer, Model
from olora_ray.domain.examples import Examples

# How far our logits may be from the stock ones, as a share of their standard deviation.
_TOLERANCE = {"fp32": 1e-3, "bf16": 0.1}

log = logging.getLogger(__name__)


class _Stock(Model):
    """What both kinds of model do differently under the stock forward pass."""

    def decoding(self, encoded: Encoded) -> None:
        return None

    def _sources(self, batch: Batch) -> Encoded:
        return Encoded(batch.sources, batch.mask)

    def _encode(self, embedded: Encoded, lengths: list[int]) -> Encoded:
        return embedded


class StockEncoderDecoder(_Stock, EncoderDecoder):
    """A model with an encoder, which transformers runs whole at every call."""

    keeps_sources = False

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        logits: Tensor = self._run_embedded(encoded, targets).logits.float()
        return logits

    @property
    def _is_t5(self) -> bool:
        return False

    def _generate(self, encoded: Encoded) -> list[list[int]]:
        return self._answers(encoded.inputs)


class StockDecoderOnly(_Stock, DecoderOnly):
    """A decoder-only model that gets each row's source and target with no padding between."""

    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        output, _ = self._joined(encoded, targets)
        places = _after(encoded, targets.shape[1]) - 1
        logits: Tensor = output.logits.take_along_dim(places[..., None], dim=1).float()
        return logits

    def traced_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        encoded = self.encode(batch)
        return self.logits(encoded, batch.targets), [_real(encoded, batch.targets)]

    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        output, real = self._joined(self.encode(batch), batch.targets, output_hidden_states=True)
        real[:, : self.prompt_length] = False
        layers = enumerate(output.hidden_states[1:], 1)
        return {("decoder", n): states[real].float() for n, states in layers}

    def _joined(self, encoded: Encoded, targets: Tensor, **options: Any) -> tuple[Any, Tensor]:
        """Run each source with its target right behind it. Also return the mask of real tokens."""
        answers = targets[:, :-1].clamp(min=0)
        answers = self._embedding()(answers) if encoded.states.is_floating_point() else answers
        rows = torch.arange(len(answers), device=self.device)[:, None]
        whole = torch.cat([encoded.states, answers], dim=1)
        whole = whole.index_put((rows, _after(encoded, answers.shape[1])), answers)
        # No token sees those after it, so padding on the right needs no mask.
        inputs = Encoded(whole, encoded.mask.new_ones(whole.shape[:2])).inputs
        with self.autocast():
            return self.network(**inputs, use_cache=False, **options), _real(encoded, targets)

    def _generate(self, encoded: Encoded) -> list[list[int]]:
        """Decode rows of equal length together, since this model may mishandle left padding."""
        alike, answers = defaultdict(list), dict[int, list[int]]()
        for row, length in enumerate(encoded.mask.sum(dim=1).tolist()):
            alike[length].append(row)
        for length, rows in alike.items():
            own = Encoded(encoded.states[rows, :length], encoded.mask[rows, :length])
            start = 0 if own.states.is_floating_point() else length
            tokens = self.network.generate(**own.inputs)[:, start:].tolist()
            answers |= dict(zip(rows, tokens, strict=True))
        return [answers[row] for row in sorted(answers)]


def is_stock(model: Model) -> bool:
    return isinstance(model, _Stock)


def as_stock(model: Model) -> Model:
    """Return a model that runs the same network through the stock forward pass."""
    twin = copy(model)
    twin.__class__ = StockEncoderDecoder if isinstance(model, EncoderDecoder) else StockDecoderOnly
    return twin


@torch.no_grad()
def checked(model: Model) -> Model:
    """Return `model` if our forward pass and decoding match the stock logits, else `as_stock`."""
    stock, random = as_stock(model), np.random.default_rng(0)
    ordinary = np.setdiff1d(
        np.arange(min(len(model.tokenizer), 200)), model.tokenizer.all_special_ids
    )
    ending = np.array([model.tokenizer.eos_token_id])
    sources = [random.choice(ordinary, length) for length in (9, 4)]
    rows = Examples.of(sources, [np.append(random.choice(ordinary, 2), ending) for _ in sources])
    alone = [stock.forward(Batch.of(rows, np.array([row]), model.device)) for row in (0, 1)]
    wanted, batch = torch.cat(alone), Batch.of(rows, np.arange(2), model.device)
    try:
        pairs = [(model.forward(batch), wanted), (_decoded(model, batch), wanted[1])]
        spread = (wanted - wanted.mean(dim=-1, keepdim=True)).std()
        gap = max(float((ours - theirs).square().mean().sqrt() / spread) for ours, theirs in pairs)
        if gap <= _TOLERANCE[model.precision]:
            return model
        cause = f"its logits are off by {gap:.2%} of their spread"
    except Exception as error:  # A family may raise anything on arguments that it does not expect.
        cause = repr(error)
    log.info("%s gets the stock forward pass. On ours, %s.", type(model.network).__name__, cause)
    return stock


def _decoded(model: Model, batch: Batch) -> Tensor:
    """Return the second row's logits from decoding, dropping the first row on the way."""
    with model.autocast():
        decoding = model.decoding(model.encode(batch))
        assert decoding is not None
        steps = [decoding.logits(None)[1], decoding.logits(batch.targets[:, 0])[1]]
        decoding.keep(torch.tensor([1], device=model.device))
        return torch.stack([*steps, decoding.logits(batch.targets[1:, 1])[0]]).float()


def _after(encoded: Encoded, count: int) -> Tensor:
    """Return the `count` positions that follow each source: (rows, count)."""
    return encoded.mask.sum(dim=1, keepdim=True) + torch.arange(count, device=encoded.mask.device)


def _real(encoded: Encoded, targets: Tensor) -> Tensor:
    lengths = encoded.mask.sum(dim=1) + (targets[:, 1:] != IGNORED).sum(dim=1)
    width = encoded.mask.shape[1] + targets.shape[1] - 1
    return torch.arange(width, device=targets.device) < lengths[:, None]
