"""What the engine and the methods need from a language model of either kind."""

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
from olora_ray.backbone.decoding import Decoding, greedy
from olora_ray.backbone.embedder import Embedder
from olora_ray.backbone.layers import fuse_operations, replace_conv1d
from olora_ray.domain.examples import Tokens
from olora_ray.settings.declarations import Precision

Layer = tuple[str, int]
"""A stack, and a layer of it counted from 1."""


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32. So is that of AVX-512: see docs/results/performance.md."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


@dataclass(frozen=True)
class Encoded:
    """Sources, ready for any number of targets to follow."""

    states: Tensor
    """(rows, length, width). On the stock forward pass, tokens may stand in: (rows, length)."""
    mask: Tensor

    @property
    def inputs(self) -> dict[str, Tensor]:
        """As transformers takes sources that no encoder has read yet."""
        name = "inputs_embeds" if self.states.is_floating_point() else "input_ids"
        return {name: self.states, "attention_mask": self.mask.long()}

    def __getitem__(self, rows: list[int] | Tensor | slice) -> "Encoded":
        return Encoded(self.states[rows], self.mask[rows])


class SoftPrompt(nn.Module):
    """Called on a `Batch`, it gives the vectors that go before each row: (rows, length, width)."""

    length: int


class Model(ABC):
    """A transformers network with its tokenizer, frozen until a method adds to it."""

    keeps_sources: ClassVar[bool]
    """Whether another call of `logits` is spared the work on the sources."""
    embedder: Callable[[], Embedder]
    extractor: Callable[[], "Model"]
    """These two load the further models of a method that has such settings."""

    def __init__(
        self, network: Any, tokenizer: Any, precision: Precision, device: torch.device
    ) -> None:
        self.tokenizer = tokenizer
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
            # cuDNN's attention plans each new shape anew, and our batches have hundreds.
            torch.backends.cuda.enable_cudnn_sdp(False)
        # Found before any method adds dropout layers of its own, which have their own rate.
        self._dropouts = [m for m in network.modules() if isinstance(m, nn.Dropout)]
        self.soft_prompt = None

    @property
    def soft_prompt(self) -> SoftPrompt | None:
        """It is part of the network, so that back ends find its parameters."""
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
        """No dropout and no gradient, also in the middle of a training step."""
        was_training = self.network.training
        self.network.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.network.train(was_training)

    def snapshot(self) -> Self:
        """The model as it is now. It shares the weights' memory, so replace them to train."""
        aliases = {id(p): nn.Parameter(p.data, False) for p in self.network.parameters()}
        twin = copy(self)
        twin.network = deepcopy(self.network, aliases).eval()
        return twin

    def forward(self, batch: Batch, prompts: Tensor | None = None) -> Tensor:
        return self.logits(self.encode(batch, prompts), batch.targets)

    def encode(self, batch: Batch, prompts: Tensor | None = None) -> Encoded:
        """`prompts` stand in for those of `soft_prompt`."""
        if self.network.training and self.device.type == "cpu":
            _use_fast_dropout(self.network)  # Here, since a method adds layers at every stage.
        embedded = self._embed(batch, prompts)
        lengths = [n + embedded.mask.shape[1] - batch.mask.shape[1] for n in batch.lengths]
        with self.autocast():
            return self._encode(embedded, lengths)

    def features(self, batch: Batch) -> Tensor:
        """The mean of each source's last hidden states, under no soft prompt: (rows, width)."""
        with self.inference(), self.autocast():
            states = self._read(self._sources(batch), list(batch.lengths)).float()
        return (states * batch.mask[..., None]).sum(dim=1) / batch.mask.sum(dim=1, keepdim=True)

    def generate(
        self, encoded: Encoded, limit: int, *stops: StoppingCriteria, top_k: int | None = None
    ) -> list[list[int]]:
        """Greedy, or sampled among the `top_k`, whatever decoding the checkpoint would prefer."""
        end = self.tokenizer.eos_token_id
        with self.autocast():
            if not top_k and (decoding := self.decoding(encoded)):
                rows = greedy(decoding, limit, end, stops).tolist()
            else:
                options = {"do_sample": True, "top_k": top_k} if top_k else {}
                options |= {"max_new_tokens": limit, "eos_token_id": end, "pad_token_id": end}
                self.network.generation_config = GenerationConfig(**options)
                rows = self._generate(encoded)
        return [row[: row.index(end) + 1] if end in row else row for row in rows]

    @abstractmethod
    def decoding(self, encoded: Encoded) -> Decoding | None:
        """None leaves it to transformers, which goes on with all rows until the last has ended."""

    @abstractmethod
    def logits(self, encoded: Encoded, targets: Tensor) -> Tensor:
        """Teacher-forced logits in fp32: (rows, target length, vocabulary)."""

    @abstractmethod
    def plain_forward(self, batch: Batch) -> tuple[Tensor, list[Tensor]]:
        """Teacher-forced logits with no short cut: every layer is called, on padded rows.

        Also returns a mask of the real tokens for each shape of input that a layer may get. Masks
        of equal size are equal, so an input's size tells which is its own.
        """

    @abstractmethod
    def hidden_states(self, batch: Batch) -> dict[Layer, Tensor]:
        """(tokens, width) without padding or soft prompts. A stack's last has its final norm."""

    @abstractmethod
    def _embedding(self) -> nn.Module: ...

    @abstractmethod
    def _encode(self, embedded: Encoded, lengths: list[int]) -> Encoded: ...

    @abstractmethod
    def _read(self, embedded: Encoded, lengths: list[int]) -> Tensor:
        """The last hidden states of the sources alone."""

    @abstractmethod
    def _generate(self, encoded: Encoded) -> list[list[int]]:
        """The new tokens alone, from transformers."""

    def _sources(self, batch: Batch) -> Encoded:
        return Encoded(self._embedding()(batch.sources), batch.mask)

    def _embed(self, batch: Batch, prompts: Tensor | None = None) -> Encoded:
        """Padded on the right."""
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
    """Round the projections once, as autocast would on every call.

    Embeddings and norms are in fp32, and with them the residual stream.
    """
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            for name, weight in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(weight.bfloat16(), requires_grad=False))
    for layer in network.modules():
        if not isinstance(layer, nn.Linear):
            for weight in layer.parameters(recurse=False):
                weight.data = weight.data.float()
