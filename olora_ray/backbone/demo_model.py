"""The demo's model: a one-layer T5 whose weights are set by formula, not pretrained.

Like a pretrained model, it knows the form of an answer, and nothing of the tasks. Its
cross-attention has two heads. One reads the prompt's options and makes them all likely. The other
reads the text, and adds nothing until an adapter teaches it what the words mean.

The dimensions of a hidden state are, in this sequence: a few flags for the kind of token, one for
each word of an answer, and the rest, which tell the words of a text apart.
"""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast, T5Config, T5ForConditionalGeneration

from olora_ray.data.benchmarks.demo_tasks import OPTIONS, WORDS
from olora_ray.domain.stage import DEMO_MODELS

WIDTHS = dict(zip(DEMO_MODELS, (64, 128, 256), strict=True))
VERSION = 1
"""Raise it when `save` would write other weights or another tokenizer."""

_SPECIAL = ["<pad>", "</s>", "<unk>"]
_PAD, _EOS, _UNKNOWN = range(3)
_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_TEMPLATE = ["▁", ",", "▁Task:", "▁Dataset:", "▁Option:", "▁Answer:", "NLI", "SC", "TC", *OPTIONS]
_TEXT = [f"▁{word}" for word in WORDS]
_LABELS = [label.split() for options in OPTIONS.values() for label in options]
# A label is a closer, like "neutral", or an opener and a closer, like "very negative".
_OPENERS = sorted({f"▁{word}" for label in _LABELS for word in label[:-1]})
_CLOSERS = sorted({f"▁{label[-1]}" for label in _LABELS})
_SECONDS = sorted({f"▁{word}" for label in _LABELS for word in label[1:]})
_PIECES = _SPECIAL + _BYTES + _TEMPLATE + _TEXT + _OPENERS + _CLOSERS

_IS_START, _IS_OPENER, _IS_CLOSER, _IS_OPTION, _IS_TEXT, _FLAGS = range(6)
_ANSWERS = slice(_FLAGS, _FLAGS + len(_OPENERS) + len(_CLOSERS))


def save(name: str, folder: Path) -> None:
    """Write the model `name`, one of `WIDTHS`, as a Hugging Face folder."""
    t5 = network(WIDTHS[name])
    # The network's own `save_pretrained` would import DeepSpeed on the head node.
    t5.config.save_pretrained(folder)
    # Tied weights are saved once. Listing them in the metadata would make the file's bytes vary.
    weights = dict(t5.named_parameters())
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    tokenizer().save_pretrained(folder)


def tokenizer() -> Any:
    """Build a tokenizer with one token for each generated word. It spells other text in bytes."""
    pieces = [(piece, -1.0) for piece in _PIECES]
    core = Tokenizer(models.Unigram(pieces, unk_id=_UNKNOWN, byte_fallback=True))
    core.normalizer = normalizers.Replace(Regex(r"\s+"), " ")
    core.pre_tokenizer = pre_tokenizers.Metaspace()
    core.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", _EOS)])
    core.decoder = decoders.Sequence(
        [decoders.ByteFallback(), decoders.Metaspace(), decoders.Fuse()]
    )
    pad, eos, unknown = _SPECIAL
    return PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=pad, eos_token=eos, unk_token=unknown
    )


@torch.no_grad()
def network(width: int) -> Any:
    """Build the model at a width. It is the same at every call."""
    config = T5Config(
        vocab_size=len(_PIECES),
        d_model=width,
        d_kv=width // 2,
        num_heads=2,
        d_ff=16,
        num_layers=1,
        decoder_start_token_id=_PAD,
    )
    with torch.random.fork_rng(devices=[]):
        t5 = T5ForConditionalGeneration(config)
        torch.default_generator.manual_seed(0)
        for name, weight in sorted(t5.named_parameters()):
            if "layer_norm" not in name:
                weight.normal_(std=0.03 / width**0.5)
            if name.endswith((".o.weight", ".wo.weight")):
                weight[: _ANSWERS.stop] = 0  # Only the cross-attention writes answers.
        _embed(t5.shared.weight)
        _read_prompt(t5.decoder.block[0].layer[1].EncDecAttention, width)
    # The output layer is the embedding table, weighted by this norm. The flags decide what may
    # come next: a negative weight keeps a token from following itself.
    weights = t5.decoder.final_layer_norm.weight.zero_()
    weights[[_IS_START, _IS_OPENER]] = -128.0
    weights[_IS_CLOSER] = 128.0
    weights[_ANSWERS] = 32.0
    return t5.eval()


def _embed(table: torch.Tensor) -> None:
    """Fill the embedding table."""

    def rows(pieces: list[str]) -> list[int]:
        return [_PIECES.index(piece) for piece in pieces]

    table.normal_()
    table[:, : _ANSWERS.stop] = 0
    table[rows(_BYTES), _ANSWERS] = 0.2 * torch.randn_like(table[rows(_BYTES), _ANSWERS])
    # As in a pretrained model, words share a direction, along which any update reaches them all.
    table[rows(_TEXT), _ANSWERS.stop :] += 0.3 * torch.randn(table.shape[1] - _ANSWERS.stop)
    table[rows(_BYTES + _TEXT), _IS_TEXT] = 3.0

    answers = rows(_OPENERS + _CLOSERS)
    table[[_PAD, _EOS, *answers]] = 0
    table[answers, _ANSWERS] = 2 * torch.eye(len(answers))
    table[answers, _IS_OPTION] = 3.0
    table[_PAD, _IS_START] = 8.0
    table[rows(_OPENERS), _IS_OPENER] = 8.0
    table[rows(_CLOSERS), _IS_CLOSER] = 8.0
    table[_EOS, _IS_CLOSER] = 64.0  # It outscores every other token after a label's last word.
    table[rows(_SECONDS), _IS_START] = 0.5  # A second word never starts an answer,
    table[rows(_SECONDS), _IS_OPENER] = -0.5  # and always follows an opener.


def _read_prompt(attention: Any, width: int) -> None:
    """Set the cross-attention's two heads: one for the options, and one for the text."""
    half = width // 2
    q, k, v, o = (getattr(attention, name).weight.zero_() for name in "qkvo")
    for head, flag in ((0, _IS_OPTION), (half, _IS_TEXT)):
        q[head, [_IS_START, _IS_OPENER]] = 1.0
        k[head, flag] = 4 / width**0.5
    # A dense code for the answers, so that an adapter has to use all of a head's width.
    code = torch.linalg.qr(torch.randn(half, _ANSWERS.stop - _ANSWERS.start)).Q
    # The options' head has large values and a small output, so an adapter hardly moves it.
    v[:half, _ANSWERS] = code * 1000 * (128 / width) ** 0.5
    v[:half, _FLAGS : _FLAGS + len(_OPENERS)] /= 2  # An opener stands twice among the options.
    o[_ANSWERS, :half] = code.T * 0.002
    o[_ANSWERS, half:] = code.T * 0.3
