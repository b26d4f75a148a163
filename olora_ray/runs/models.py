"""What the driver learns of a model without loading its weights."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging as transformers_logging

from olora_ray.backbone.loading import auto_class
from olora_ray.declarations import Precision
from olora_ray.demo import model as demo
from olora_ray.errors import InputError, quote, suggest
from olora_ray.hashing import digest
from olora_ray.recipe import ModelSpec
from olora_ray.store.models import folder_checksum


@dataclass(frozen=True)
class ModelInfo:
    """A model's name, revision, tokenizer and shapes."""

    name: str
    """For the tables, where a folder goes by its last part."""
    revision: str
    folder: Path | None
    tokenizer: Any
    skeleton: Any
    """The network on the meta device."""
    _scratch: object = None

    def base(self, precision: Precision = "fp32") -> ModelSpec:
        return ModelSpec(self.name, self.revision, bool(self.folder), precision)

    @property
    def is_decoder_only(self) -> bool:
        return not self.skeleton.config.is_encoder_decoder

    @property
    def most_tokens(self) -> int | None:
        """T5's relative positions set no limit."""
        return getattr(self.skeleton.config, "max_position_embeddings", None)

    def targets(self, names: Sequence[str]) -> tuple[str, ...]:
        """`q` stands for `q_proj` in a model that calls it so, and likewise the others."""
        own = {name.rpartition(".")[2] for name in self._projections}
        return tuple(f"{n}_proj" if n not in own and f"{n}_proj" in own else n for n in names)

    @cached_property
    def _projections(self) -> dict[str, tuple[int, int]]:
        return {
            name: (layer.out_features, layer.in_features)
            for name, layer in self.skeleton.named_modules()
            if isinstance(layer, torch.nn.Linear)
        }

    def shapes(self, targets: Sequence[str]) -> list[tuple[int, int]]:
        """(out, in) of every projection that `targets` name."""
        layers = self._projections
        found: dict[str, tuple[int, int]] = {}
        for target in self.targets(targets):
            named = {n: shape for n, shape in layers.items() if f".{n}".endswith(f".{target}")}
            if not named:
                raise InputError(
                    f"target_modules: {self.name} has no linear layer {quote(target)}.\n"
                    + suggest(target, sorted({name.rpartition(".")[2] for name in layers}))
                )
            found |= named
        return list(found.values())


def inspect_model(
    model: str, where: str = "--model", writes: bool = True, revision: str | None = None
) -> ModelInfo:
    """`model` is a folder, a Hub id, or the name of a demo model. An encoder need not write."""
    transformers_logging.disable_progress_bar()
    if model in demo.WIDTHS:
        return _demo(model)
    folder, parts = Path(model).expanduser(), partial(_parts, where=where, writes=writes)
    try:
        if not folder.is_dir():
            # Files lie in a folder named for their commit, which needs no network once cached.
            revision = Path(hf_hub_download(model, "config.json", revision=revision)).parent.name
            return ModelInfo(model, revision, None, *parts(model, revision))
        if not any(folder.glob("*.safetensors")):
            raise InputError(
                f"{where}: {folder} holds no .safetensors file.\n"
                "Pickled weights are not read: save the model again with `save_pretrained`."
            )
        return ModelInfo(folder.resolve().name, folder_checksum(folder), folder, *parts(folder))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{where}: {quote(model)} is neither a model folder nor a Hub model within reach.\n"
            + str(error).strip().splitlines()[0]
        ) from None


@cache
def _demo(name: str) -> ModelInfo:
    scratch = tempfile.TemporaryDirectory()
    demo.save(name, folder := Path(scratch.name, name))
    return ModelInfo(name, digest(name, demo.VERSION), folder, *_parts(folder), scratch)


def _parts(
    source: str | Path, revision: str | None = None, where: str = "", writes: bool = True
) -> tuple[Any, Any]:
    options = {"revision": revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    if not writes:
        with torch.device("meta"):
            skeleton = AutoModel.from_config(config, trust_remote_code=False)
        return AutoTokenizer.from_pretrained(source, **options), skeleton
    # Transformers would put a new language head on an encoder, and its answers would be noise.
    classes = getattr(config, "architectures", None) or ["ForCausalLM"]
    if not config.is_encoder_decoder and not classes[0].endswith(("ForCausalLM", "LMHeadModel")):
        raise InputError(
            f"{where}: {source} is a {classes[0]}, which cannot write answers.\n"
            "Give an encoder-decoder model such as a T5, or a decoder-only one such as a LLaMA."
        )
    with torch.device("meta"):
        skeleton = auto_class(config).from_config(config, trust_remote_code=False)
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    if tokenizer.eos_token_id is None:
        raise InputError(f"{where}: the tokenizer of {source} has no token to end an answer.")
    return tokenizer, skeleton
