"""What the driver learns of a model without loading its weights."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from transformers import MODEL_FOR_MASKED_LM_MAPPING, AutoConfig, AutoModel, AutoTokenizer

from olora_ray.backbone import demo_model as demo
from olora_ray.backbone.layers import ALL_LINEAR, family_names, projections, replace_conv1d
from olora_ray.backbone.loading import auto_class, quiet_loading
from olora_ray.data.prompts import Frame, chat_frame
from olora_ray.domain.ids import demo_model_revision
from olora_ray.domain.stage import ModelSpec
from olora_ray.settings.declarations import Precision
from olora_ray.store.models import folder_checksum
from olora_ray.utils.errors import InputError, quote

_MAMBA_TYPES = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")


@dataclass(frozen=True)
class ModelInfo:
    """A model's name, revision, tokenizer and shapes."""

    name: str
    """The name for the tables. A folder goes by the last part of its path."""
    revision: str
    folder: Path | None
    tokenizer: Any
    skeleton: Any
    """The network on the meta device: it has shapes, and no weights."""
    _scratch: object = None
    stored_chat_frame: Frame | None = None
    """The chat frame that a stored run used. It wins over the tokenizer's present template."""
    _targets: dict[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)

    def base(self, precision: Precision = "fp32") -> ModelSpec:
        return ModelSpec(self.name, self.revision, bool(self.folder), precision)

    @property
    def is_decoder_only(self) -> bool:
        return not self.skeleton.config.is_encoder_decoder

    @property
    def most_tokens(self) -> int | None:
        """The longest input that it reads. None for T5, whose relative positions set no limit."""
        config = self.skeleton.config
        config = config.get_text_config() if self.is_decoder_only else config
        return getattr(config, "max_position_embeddings", None)

    @cached_property
    def linear_inputs(self) -> int:
        """The sum of the input widths of all linear layers."""
        return sum(layer.in_features for layer in projections(self.skeleton).values())

    @cached_property
    def chat_frame(self) -> Frame:
        return self.stored_chat_frame or chat_frame(self.tokenizer)

    def targets(self, names: Sequence[str]) -> tuple[str, ...]:
        """Translate `q`, `k`, `v` and `all-linear` into this model's own names for those layers."""
        if (key := tuple(names)) not in self._targets:
            self._targets[key] = family_names(self.skeleton, names)
        return self._targets[key]

    def shapes(self, targets: Sequence[str]) -> list[tuple[int, int]]:
        """Return (out, in) of every projection that `targets` name, or refuse an unknown name."""
        if ALL_LINEAR in targets and self.skeleton.config.model_type in _MAMBA_TYPES:
            raise InputError(
                f"target_modules is {ALL_LINEAR}, but {self.name} has Mamba layers, whose out_proj "
                "PEFT cannot adapt.\nName the layers, as in --set target_modules=in_proj."
            )
        for target in (names := self.targets(targets)):
            if not projections(self.skeleton, [target]):
                known = sorted({name.rpartition(".")[2] for name in projections(self.skeleton)})
                raise InputError(
                    f"target_modules: {self.name} has no linear layer {quote(target)}.\n"
                    f"Choose from: {', '.join(known)}, or give {ALL_LINEAR}."
                )
        layers = projections(self.skeleton, names).values()
        return [(layer.out_features, layer.in_features) for layer in layers]


@quiet_loading()
def inspect_model(
    model: str, where: str = "--model", writes: bool = True, revision: str | None = None
) -> ModelInfo:
    """Read a model's configuration and tokenizer, and refuse one that we cannot train.

    Args:
        model: a folder, a Hub id, or the name of a demo model.
        where: the flag or setting that named it, for messages.
        writes: whether it has to generate text. An encoder need not.
    """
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
    revision = demo_model_revision(name, demo.VERSION)
    return ModelInfo(name, revision, folder, *_parts(folder), scratch)


def _parts(
    source: str | Path, revision: str | None = None, where: str = "", writes: bool = True
) -> tuple[Any, Any]:
    options = {"revision": revision, "trust_remote_code": False}
    config = AutoConfig.from_pretrained(source, **options)
    if not writes:
        with torch.device("meta"):
            skeleton = AutoModel.from_config(config, trust_remote_code=False)
        return AutoTokenizer.from_pretrained(source, **options), skeleton
    if obstacle := _why_it_cannot_write(config):
        raise InputError(
            f"{where}: {source} cannot write answers: {obstacle}.\n"
            "Give an encoder-decoder model such as a T5, or a decoder-only one such as a LLaMA."
        )
    with torch.device("meta"):
        skeleton = auto_class(config).from_config(config, trust_remote_code=False)
    replace_conv1d(skeleton)
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    if obstacle := _why_it_cannot_spell(tokenizer, skeleton):
        raise InputError(f"{where}: the tokenizer of {source} {obstacle}.")
    return tokenizer, skeleton


def _why_it_cannot_write(config: Any) -> str | None:
    kinds = auto_class(config)._model_mapping
    if type(config) not in kinds:
        return f"transformers has no {config.model_type} model that turns text into text"
    # Transformers would put a new language head on it, and its answers would be noise.
    saved = (getattr(config, "architectures", None) or ["ForCausalLM"])[0]
    heads = ("ForCausalLM", "LMHeadModel", kinds[type(config)].__name__)
    if not (config.is_encoder_decoder or saved.endswith(heads)):
        return f"it was saved as a {saved}, with no head that predicts the next token"
    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder
    if is_encoder and not getattr(config, "is_decoder", False):
        return "each of its tokens sees those that follow"
    return None


def _why_it_cannot_spell(tokenizer: Any, skeleton: Any) -> str | None:
    if tokenizer.eos_token_id is None:
        return "has no token to end an answer"
    size = getattr(skeleton.get_input_embeddings(), "num_embeddings", math.inf)
    if (used := max(tokenizer.vocab_size, tokenizer.eos_token_id + 1)) > size:
        return f"has {used:,} tokens, but the model has embeddings for {size:,}"
    try:
        tokenizer(text_target="a")
    except (KeyError, ValueError, TypeError) as error:
        return f"cannot encode an answer ({error!r}). A translator's needs `tgt_lang` in its config"
    return None
