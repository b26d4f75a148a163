"""The interface through which the engine and the methods use a language model of any kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, StoppingCriteria

from olora_ray.backbone import kernels
from olora_ray.backbone.batch import Batch
from olora_ray.backbone.cpu import cpu_capabilities
from olora_ray.backbone.decoding import Decoding, greedy
from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.generation import end_tokens, until_end
from olora_ray.backbone.layers import fuse_operations, replace_conv1d
from olora_ray.domain.examples import Tokens
from olora_ray.settings.declarations import Precision

Layer = tuple[str, int]
"""A stack ("encoder" or "decoder"), and the number of a layer in it, counted from 1."""


def has_fast_bf16(device: torch.device) -> bool:
    """Tell whether bf16 is sure to be faster than fp32. Emulated or by AVX-512, it may not be."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(cpu_capabilities().get("amx_bf16"))


@dataclass(frozen=True)
class Encoded:
    """A batch's sources, prepared so that any number of targets can be scored after them."""

    states: Tensor
    """(rows, length, width), or token ids of (rows, length) under the stock forward pass."""
    mask: Tensor

    @property
    def inputs(self) -> dict[str, Tensor]:
        """The keyword arguments for a transformers network, if no encoder has read these yet."""
        name = "inputs_embeds" if self.states.is_floating_point() else "input_ids"
        return {name: self.states, "attention_mask": self.mask.long()}

    def __getitem__(self, rows: list[int] | Tensor | slice) -> "Encoded":
        return Encoded(self.states[rows], self.mask[rows])


class SoftPrompt(nn.Module):
    """A module that maps a `Batch` to the vectors before each row: (rows, length, width)."""

    length: int


class Model(ABC):
    """A transformers network with its tokenizer, frozen until a method adds to it."""

    keeps_sources: ClassVar[bool]
    """Whether `encode` does the work on the sources, so that `logits` does not repeat it."""
    embedder: Callable[[], Embedder]
    """Loads the model that the setting `encoder` names, for methods that have it."""
    extractor: Callable[[], "Model"]
    """Loads the model that the setting `extractor` names, for methods that have it."""

    def __init__(
        self, network: Any, tokenizer: Any, precision: Precision, device: torch.device
    ) -> None:
        self.tokenizer = tokenizer
        self.end_tokens = end_tokens(network, tokenizer)
        self.precision = precision
        self.device = device
        replace_conv1d(network)
        fuse_operations(network)
        self.network = network.requires_grad_(False).eval()
        if precision == "bf16":
            _cast_projections(network)
        network.to(device)
        if device.type == "cpu":
            kernels.keep_freed_memory()
        elif device.type == "cuda":
            # cuDNN's attention makes a plan for each new shape, and our batches have hundreds.
            torch.backends.cuda.enable_cudnn_sdp(False)
        # Found before any method adds dropout layers of its own, which have their own rate.
        self._dropouts = [m for m in network.modules() if isinstance(m, nn.Dropout)]
        self.soft_prompt = None

    @property
    def soft_prompt(self) -> SoftPrompt | None:
        """The soft prompt in use. It is part of the network, so steppers find its parameters."""
        prompt: SoftPrompt | None = self.network.soft_prompt
        return prompt

    @soft_prompt.setter
    def soft_prompt(self, prompt: SoftPrompt | None) -> None:
        self.network.register_module("soft_prompt", prompt)

    @property
    def prompt_length(self) -> int:
        return self.soft_prompt.length if self.soft_prompt else 0

    def text(self, tokens: Tokens | list[int]) -> str:
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def set_dropout(self, rate: float) -> None:
        for layer in self._dropouts:
            layer.p = rate
        for layer in self.network.modules():  # Attention layers hold theirs as a number.
            for name in ("dropout", "attention_dropout"):
                if isinstance(getattr(layer, name, None), float):
                    setattr(layer, name, rate)

    def set_checkpointing(self, enabled: bool) -> None:
        if enabled and not self.network.is_activation_checkpointing:
            self.network.activation_checkpointing_enable({"use_reentrant": False})
            # That also hooks the embeddings, which only the reentrant kind needs.
            self.network.disable_input_require_grads()
        elif not enabled and self.network.is_activation_checkpointing:
            self.network.activation_checkpointing_disable()

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16")

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Turn off dropout and gradients inside this block, even during a training step."""
        was_training = self.network.training
        self.network.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.network.train(was_training)

    def snapshot(self) -> Self:
        """Return a frozen copy of the model as it stands.

        The copy shares the weights' memory. So replace a weight before training it, or the copy
        changes too.
        """
        aliases = {id(p): nn.Parameter(p.data, False) for p in self.network.parameters()}
        twin = copy(self)
        twin.network = deepcopy(self.network, aliases).eval()
        return twin

    def forward(self, batch: Batch, prompts: Tensor | None = None) -> Tensor:
        """Return the teacher-forced logits of a batch: (rows, target length, vocabulary)."""
        return self.logits(self.encode(batch, prompts), batch.targets)

    def encode(self, batch: Batch, prompts: Tensor | None = None) -> Encoded:
        """Prepare a batch's sources for `logits`. Any `prompts` replace those of `soft_prompt`."""
        if self.network.training and self.device.type == "cpu":
            _use_fast_dropout(self.network)  # Each stage may have added dropout layers.
        embedded = self._embed(batch, prompts)
        lengths = [n + embedded.mask.shape[1] - batch.mask.shape[1] for n in batch.lengths]
        with self.autocast():
            return self._encode(embedded, lengths)

    def features(self, batch: Batch) -> Tensor:
        """Return each source's mean last hidden state, with no soft prompt: (rows, width)."""
        with self.inference(), self.autocast():
            states = self._read(self._sources(batch), list(batch.lengths)).float()
        return (states * batch.mask[..., None]).sum(dim=1) / batch.mask.sum(dim=1, keepdim=True)

    def generate(
        self, encoded: Encoded, limit: int, *stops: StoppingCriteria, top_k: int | None = None
    ) -> list[list[int]]:
        """Return each row's new tokens, decoded greedily or sampled among the `top_k`.

        Of the checkpoint's own settings for generation, only the end tokens count.
        """
        # A sample is a row to train on, so it ends only as training has taught it to.
        ends = self.end_tokens[:1] if top_k else self.end_tokens
        with self.autocast():
            if not top_k and (decoding := self.decoding(encoded)):
                rows = greedy(decoding, limit, ends, stops).tolist()
            else:
                options: dict[str, Any] = {"do_sample": True, "top_k": top_k} if top_k else {}
                options |= {"eos_token_id": list(ends), "pad_token_id": ends[0]}
                self.network.generation_config = GenerationConfig(max_new_tokens=limit, **options)
                rows = self._generate(encoded)
        return [until_end(row, ends) for row in rows]

    @abstractmethod
    def decoding(self, encoded: Encoded) -> Decoding | None:
        """Start decoding token by token, or return None to leave that to transformers.

        Transformers is slower, since it goes on with all rows until the last has ended.
        """

    @abstractmethod
    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        """Return teacher-forced logits in fp32: (rows, target length, vocabulary)."""

    @abstractmethod
    def traced_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Return teacher-forced logits from a pass that calls every layer that has a hook.

        Also return a mask of the real tokens for each shape of input that a layer may get. Masks of
        equal size are equal, so the size of an input identifies its mask.
        """

    @abstractmethod
    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        """Return each layer's output as (tokens, width), without padding or soft prompts.

        The output of a stack's last layer has been through its final norm.
        """

    @abstractmethod
    def _embedding(self) -> nn.Module: ...

    @abstractmethod
    def _encode(self, embedded: Encoded, lengths: list[int]) -> Encoded: ...

    @abstractmethod
    def _read(self, embedded: Encoded, lengths: list[int]) -> Tensor:
        """Return the last hidden states of the sources, with no target after them."""

    @abstractmethod
    def _generate(self, encoded: Encoded) -> list[list[int]]:
        """Decode with transformers, and return only the new tokens."""

    def _sources(self, batch: Batch) -> Encoded:
        return Encoded(self._embedding()(batch.sources), batch.mask)

    def _embed(self, batch: Batch, prompts: Tensor | None = None) -> Encoded:
        """Embed the sources behind any soft prompt, padded on the right."""
        if prompts is None and self.soft_prompt:
            prompts = self.soft_prompt(batch)
        if prompts is None:
            return self._sources(batch)
        tokens = self._embedding()(batch.sources)
        mask = nn.functional.pad(batch.mask, (prompts.shape[1], 0), value=True)
        return Encoded(torch.cat([prompts, tokens], dim=1), mask)


def _use_fast_dropout(network: nn.Module) -> None:
    for layer in network.modules():
        if type(layer) is nn.Dropout:
            layer.__class__ = kernels.Dropout


def _cast_projections(network: nn.Module) -> None:
    """Round the projections to bf16 once, as autocast would on every call.

    Embeddings and norms are in fp32, and so are the hidden states between layers.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            for name, weight in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(weight.bfloat16(), requires_grad=False))
    for layer in network.modules():
        if not isinstance(layer, nn.Linear):
            for weight in layer.parameters(recurse=False):
                weight.data = weight.data.float()
