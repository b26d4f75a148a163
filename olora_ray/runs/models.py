"""What the driver learns of a model without loading its weights."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.utils import httpx
from transformers import AutoConfig, AutoModel, AutoTokenizer, GenerationConfig

from olora_ray.backbone import demo_model as demo
from olora_ray.backbone.checkpoint import Checkpoint
from olora_ray.backbone.generation import end_tokens
from olora_ray.backbone.hub import LOGGING_IN, was_denied
from olora_ray.backbone.layers import (
    blocks,
    family_names,
    position_limit,
    projections,
    replace_conv1d,
)
from olora_ray.backbone.loading import auto_class, quiet_loading
from olora_ray.data.prompts import Frame, chat_frame
from olora_ray.domain.ids import demo_model_revision
from olora_ray.domain.stage import ModelSpec
from olora_ray.runs import model_checks
from olora_ray.settings.declarations import ALL_LINEAR, Precision
from olora_ray.store.models import folder_checksum
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.text import counted, first_line

VOCABULARIES = (
    *("tokenizer.json", "tokenizer.model", "spiece.model", "sentencepiece.bpe.model"),
    *("tekken.json", "tiktoken.model", "vocab.json", "vocab.txt"),
)
"""The usual files from which a tokenizer is built."""

_MADE_UP_TOKENS = 2  # The most ordinary tokens of a tokenizer that was built from no file.
_MAMBA_TYPES = ("mamba", "mamba2", "falcon_mamba", "falcon_h1", "nemotron_h")


@dataclass(frozen=True)
class ModelInfo:
    """A model's name, revision, tokenizer and shapes."""

    name: str
    """The name for the tables. A folder goes by the last part of its path."""
    revision: str
    checkpoint: Checkpoint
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
    def folder(self) -> Path | None:
        return None if self.checkpoint.commit else Path(self.checkpoint.source)

    @property
    def is_of_t5_family(self) -> bool:
        return self.skeleton.config.model_type in ("t5", "mt5", "umt5", "longt5")

    @property
    def is_decoder_only(self) -> bool:
        return not self.skeleton.config.is_encoder_decoder

    @cached_property
    def most_tokens(self) -> int | None:
        """The longest input that it reads. None for T5, whose relative positions set no limit."""
        return position_limit(self.skeleton, "decoder" if self.is_decoder_only else "encoder")

    @cached_property
    def most_answer_tokens(self) -> int | None:
        """The longest answer that its decoder has positions for."""
        return position_limit(self.skeleton, "decoder")

    @cached_property
    def end_tokens(self) -> tuple[int, ...]:
        return end_tokens(self.skeleton, self.tokenizer)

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
        has_out_proj = any(name.endswith("out_proj") for name in self.targets(targets))
        if has_out_proj and self.skeleton.config.model_type in _MAMBA_TYPES:
            raise InputError(
                f"target_modules is {', '.join(targets)}, but {self.name} has Mamba layers, whose "
                "out_proj PEFT cannot adapt.\nName others, as in --set target_modules=in_proj."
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

    def describe_targets(self, targets: Sequence[str]) -> str | None:
        """Say where the adapters go, unless that is into every block and under the given names."""
        names = self.targets(targets)
        adapted = projections(self.skeleton, names)
        some, every = len(blocks(adapted)), len(blocks(projections(self.skeleton)))
        if names == tuple(targets) and some == every:
            return None
        return (
            f"Adapters go on {', '.join(names)}: {counted(len(adapted), 'projection')}, in {some} "
            f"of the {counted(every, 'layer')} of {self.name}."
        )


@quiet_loading()
def inspect_model(
    model: str, where: str = "--model", writes: bool = True, commit: str | None = None
) -> ModelInfo:
    """Read a model's configuration, tokenizer and headers, and refuse one that we cannot train.

    Args:
        model: a folder, a Hub id, or the name of a demo model.
        where: the flag or setting that named it, for messages.
        writes: whether it has to generate text. An encoder need not.
        commit: that of a Hub model. The default is its latest.
    """
    if model in demo.WIDTHS:
        return _demo(model)
    try:
        checkpoint = _locate(model, where, commit)
        model_checks.check_is_no_adapter(checkpoint)
        config = _config(checkpoint)
        weights_name = getattr(config, "transformers_weights", None)
        checkpoint = replace(checkpoint, weights_name=weights_name)
        model_checks.check_is_not_quantised(checkpoint, config)
        if writes:
            model_checks.check_can_write(checkpoint, config)
        skeleton = _skeleton(checkpoint, config, writes=writes)
        model_checks.check_weights(checkpoint, skeleton, writes=writes)
        tokenizer = _tokenizer(checkpoint)
        if writes:
            model_checks.check_can_spell(checkpoint, tokenizer, skeleton)
        if checkpoint.commit:
            return ModelInfo(model, checkpoint.commit, checkpoint, tokenizer, skeleton)
        folder = Path(checkpoint.source)
        name, revision = folder.resolve().name, folder_checksum(folder)
        return ModelInfo(name, revision, checkpoint, tokenizer, skeleton)
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise InputError(
            f"{where}: {quote(model)} is neither a model folder nor a Hub model within reach.\n"
            + (LOGGING_IN if was_denied(error) else first_line(error))
        ) from None


@quiet_loading()
def describe_model(base: ModelSpec, where: str) -> ModelInfo:
    """Read the configuration and tokenizer of a model that passed its checks when it trained."""
    checkpoint = Checkpoint(base.source, None if base.is_folder else base.revision, where)
    skeleton = _skeleton(checkpoint, _config(checkpoint))
    return ModelInfo(base.source, base.revision, checkpoint, _tokenizer(checkpoint), skeleton)


@cache
def _demo(name: str) -> ModelInfo:
    scratch = tempfile.TemporaryDirectory()
    demo.save(name, folder := Path(scratch.name, name))
    base = ModelSpec(str(folder), demo_model_revision(name, demo.VERSION), is_folder=True)
    return replace(describe_model(base, "--model"), name=name, _scratch=scratch)


def _locate(model: str, where: str, commit: str | None) -> Checkpoint:
    if (folder := Path(model).expanduser()).is_dir():
        return Checkpoint(str(folder), None, where)
    try:
        # Files lie in a folder named for their commit, which needs no network once cached.
        config = Path(hf_hub_download(model, "config.json", revision=commit))
        return Checkpoint(model, config.parent.name, where)
    except RemoteEntryNotFoundError:
        raise _no_config(Checkpoint(model, None, where)) from None


def _no_config(checkpoint: Checkpoint) -> InputError:
    return checkpoint.refusal(
        "has no config.json, so it is no model in the format of transformers",
        "Give what `save_pretrained` wrote. GGUF is not read, and an adapter is --init-adapter's.",
    )


def _config(checkpoint: Checkpoint) -> Any:
    if not checkpoint.find("config.json"):
        raise _no_config(checkpoint)
    try:
        return AutoConfig.from_pretrained(checkpoint.source, **checkpoint.options)
    except Exception as error:  # Each family validates its own fields, with errors of any type.
        raise _unusable_config(checkpoint, error) from None


def _unusable_config(checkpoint: Checkpoint, error: Exception) -> InputError:
    return checkpoint.refusal(
        f"has a config.json that transformers cannot use: {first_line(error)}",
        "Give a model that this version of transformers loads with no code of the model's own.",
    )


def _skeleton(checkpoint: Checkpoint, config: Any, *, writes: bool = True) -> Any:
    kind = auto_class(config) if writes else AutoModel
    try:
        with torch.device("meta"):
            skeleton = kind.from_config(config, trust_remote_code=False)
    except Exception as error:  # The same holds for the layers that a family builds from them.
        raise _unusable_config(checkpoint, error) from None
    skeleton.name_or_path = checkpoint.source  # The text model of a larger one has none.
    if writes:
        replace_conv1d(skeleton)
        skeleton.generation_config = _generation_config(checkpoint)
    return skeleton


def _generation_config(checkpoint: Checkpoint) -> Any:
    """Read the settings for generation from the file that `from_pretrained` takes them from."""
    own = checkpoint.find("generation_config.json")
    name = "generation_config.json" if own else "config.json"
    try:
        return GenerationConfig.from_pretrained(
            checkpoint.source, name, revision=checkpoint.commit, _from_model_config=not own
        )
    except (OSError, ValueError, TypeError) as error:
        raise checkpoint.refusal(
            f"has a {name} that transformers cannot use: {first_line(error)}",
            "Correct that file. Its `eos_token_id` says where an answer ends.",
        ) from None


def _tokenizer(checkpoint: Checkpoint) -> Any:
    """Load the tokenizer. With no files, transformers may make up one that knows no word."""
    missing = checkpoint.refusal(
        "has no tokenizer: no tokenizer.json, tokenizer.model or other vocabulary",
        "Save the one that it was trained with into its folder: "
        "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`.",
    )
    try:
        tokenizer = AutoTokenizer.from_pretrained(checkpoint.source, **checkpoint.options)
    except Exception as error:  # The Rust library raises a bare `Exception`.
        if not (file := next(filter(checkpoint.find, VOCABULARIES), None)):
            raise missing from None
        raise checkpoint.refusal(
            f"has a tokenizer that cannot be built from its {file}: {first_line(error)}",
            "If that file is damaged, copy it again. In a git clone, run `git lfs pull`.",
        ) from None
    if len(tokenizer) - len(tokenizer.added_tokens_decoder) <= _MADE_UP_TOKENS:
        raise missing
    return tokenizer
