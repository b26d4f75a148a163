"""Load a checkpoint as a `Model` of the right kind."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
)
from transformers.utils.logging import set_tqdm_hook

from olora_ray.backbone import hub
from olora_ray.backbone.decoder_only import DecoderOnly
from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.encoder_decoder import EncoderDecoder
from olora_ray.backbone.layers import used_by_text
from olora_ray.backbone.model import Model
from olora_ray.backbone.stock import as_stock, checked
from olora_ray.domain.stage import ModelSpec
from olora_ray.settings.declarations import Precision
from olora_ray.utils.errors import StudyError
from olora_ray.utils.text import listed


@contextmanager
def quiet_loading() -> Iterator[None]:
    """Hide the progress bars of transformers inside this block. Those of downloads still show."""
    previous = set_tqdm_hook(_hidden_bar)
    try:
        yield
    finally:
        # Blocks in several threads may end in any sequence, so only the first restores the hook.
        if previous is not _hidden_bar:
            set_tqdm_hook(previous)


def _hidden_bar(make: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return make(*args, **kwargs | {"disable": True})


def auto_class(config: Any) -> Any:
    """Return the class of transformers that loads a model with this configuration."""
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM
    kind = type(config)
    if kind in MODEL_FOR_CAUSAL_LM_MAPPING or kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return AutoModelForCausalLM
    return AutoModelForImageTextToText  # Such as LLaVA, whose text model has no class of its own.


def wrap(network: Any, tokenizer: Any, precision: Precision, device: torch.device) -> Model:
    """Make a `Model` of a network that is already in memory. This changes the network."""
    kind = EncoderDecoder if network.config.is_encoder_decoder else DecoderOnly
    return kind(network, tokenizer, precision, device)


def load(
    base: ModelSpec, device: torch.device, forward: str = "auto", *, tf32: bool = False
) -> Model:
    """Load a checkpoint, with our faster forward pass wherever that equals the stock one.

    On a GPU this sets flags of torch for the whole process: see `global_state.restoring_gpu_flags`.

    Args:
        forward: "stock" asks for the forward pass of transformers in any case.
        tf32: let a GPU round the inputs of fp32 products.
    """
    model = wrap(*_read(base, device), base.precision, device)
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = False  # Its rounding would fail the check below.
    model = as_stock(model) if forward == "stock" else checked(model)
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_tf32 = tf32
    if base.encoder:
        model.embedder = partial(load_embedder, base.encoder, device)
    if base.extractor:
        model.extractor = partial(_extractor, base.extractor, device, tf32=tf32)
    return model


# The extractor and the embedder are cached, since ZeRO-3 calls `load` again for every stage.
_extractor = lru_cache(maxsize=1)(load)


@lru_cache(maxsize=1)
def load_embedder(base: ModelSpec, device: torch.device) -> Embedder:
    """Load a model that embeds text. The last one is cached."""
    return Embedder(*_read(base, device, generates=False), device)


@quiet_loading()
def _read(base: ModelSpec, device: torch.device, *, generates: bool = True) -> tuple[Any, Any]:
    """Return a network and its tokenizer. Unless it `generates`, it has no output layer."""
    options = {"revision": None if base.is_folder else base.revision, "trust_remote_code": False}
    with hub.reading(base.source):
        kind = AutoModel
        if generates:
            kind = auto_class(AutoConfig.from_pretrained(base.source, **options))
        network, report = kind.from_pretrained(
            base.source,
            # Keep the stored type for bf16: a 7B model would take 28 GB in fp32.
            dtype="auto" if base.precision == "bf16" else torch.float32,
            use_safetensors=True,
            device_map=device if device.type == "cuda" else None,  # Straight onto the GPU.
            use_kernels=False,  # On a GPU, it would fetch code from the Hub and run that instead.
            output_loading_info=True,
            **options,
        )
        tokenizer = AutoTokenizer.from_pretrained(base.source, **options)
    if missing := used_by_text(network, report["missing_keys"], generates=generates):
        raise StudyError(
            f"{base.source} lacks {listed(sorted(missing))}, which would hold random values.\n"
            "Train again, from a model that has all its weights."
        )
    return network, tokenizer
