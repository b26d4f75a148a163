"""Soft prompts: trained vectors that go before a row's embedded tokens."""

import torch
from peft import PromptEmbedding, PromptTuningConfig
from torch import Tensor

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.model import Model, SoftPrompt


def sampled_words(model: Model, count: int, seed: int) -> Tensor:
    """Return the embeddings of random tokens, which have the scale that the model expects."""
    table = model.network.get_input_embeddings()
    config = PromptTuningConfig(
        prompt_tuning_init="SAMPLE_VOCAB",
        num_virtual_tokens=count,
        token_dim=table.embedding_dim,
        num_transformer_submodules=1,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        vectors: Tensor = PromptEmbedding(config, table).embedding.weight.detach().cpu()
    return vectors


def table_of(vectors: Tensor, device: torch.device, *, trainable: bool) -> torch.nn.Embedding:
    """Copy `vectors` into an embedding table on `device`."""
    table: torch.nn.Embedding = torch.nn.Embedding.from_pretrained(
        vectors.to(device, copy=True), freeze=not trainable
    )
    return table


class OnePrompt(SoftPrompt):
    """A soft prompt that is the same for every row: `vectors`, then any `frozen` ones."""

    def __init__(
        self, device: torch.device, vectors: Tensor, *frozen: Tensor, trainable: bool = False
    ) -> None:
        super().__init__()
        self.table = table_of(vectors, device, trainable=trainable)
        self._frozen = [part.to(device) for part in frozen]
        self.length = len(vectors) + sum(map(len, frozen))

    def whole(self) -> Tensor:
        """Return all vectors: (length, width)."""
        return torch.cat([self.table.weight, *self._frozen])

    def forward(self, batch: Batch) -> Tensor:
        return self.whole().expand(len(batch.sources), -1, -1)

    def trained(self) -> Tensor:
        """Copy the vectors that are not among the `frozen` ones to the CPU."""
        return self.table.weight.detach().to("cpu", copy=True)
