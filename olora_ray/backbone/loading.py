"""From a checkpoint to a `Model` of the right kind."""

from functools import lru_cache, partial
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)

from olora_ray.backbone.decoder_only import DecoderOnly
from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.encoder_decoder import EncoderDecoder
from olora_ray.backbone.model import Model
from olora_ray.backbone.stock import as_stock, checked
from olora_ray.domain.stage import ModelSpec
from olora_ray.settings.declarations import Precision


def auto_class(config: Any) -> Any:
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def wrap(network: Any, tokenizer: Any, precision: Precision, device: torch.device) -> Model:
    kind = EncoderDecoder if network.config.is_encoder_decoder else DecoderOnly
    return kind(network, tokenizer, precision, device)


def load(
    base: ModelSpec, device: torch.device, forward: str = "auto", *, tf32: bool = False
) -> Model:
    """`tf32` lets a GPU round the inputs of fp32 products, in all of this process."""
    model = wrap(*_read(base, device), base.precision, device)
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = False  # The check is finer than that.
    model = as_stock(model) if forward == "stock" else checked(model)
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = tf32
    if base.encoder:
        model.embedder = partial(load_embedder, base.encoder, device)
    if base.extractor:
        model.extractor = partial(_extractor, base.extractor, device, tf32=tf32)
    return model


# They outlive the model in training, which ZeRO-3 loads again for every stage.
_extractor = lru_cache(maxsize=1)(load)


@lru_cache(maxsize=1)
def load_embedder(base: ModelSpec, device: torch.device) -> Embedder:
    return Embedder(*_read(base, device, writes=False), device)


def _read(base: ModelSpec, device: torch.device, *, writes: bool = True) -> tuple[Any, Any]:
    options = {"revision": None if base.is_folder else base.revision, "trust_remote_code": False}
    kind = auto_class(AutoConfig.from_pretrained(base.source, **options)) if writes else AutoModel
    network = kind.from_pretrained(
        base.source,
        # As it is stored: a 7B model would take 28 GB in fp32, only to be rounded again.
        dtype="auto" if base.precision == "bf16" else torch.float32,
        use_safetensors=True,
        device_map=device if device.type == "cuda" else None,  # It never lies whole on the host.
        **options,
    )
    return network, AutoTokenizer.from_pretrained(base.source, **options)
