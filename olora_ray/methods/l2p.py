"""Learning to Prompt (Wang et al., 2022, arXiv 2112.08654).

All tasks train one pool of soft prompts. Each row picks the `top_k` whose keys are nearest to its
features under the frozen model, and draws those keys toward itself:

    loss = cross-entropy + 0.5 · Σ_picked (1 − cos(features, key))
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.layers import embedding_width
from olora_ray.backbone.losses import token_losses
from olora_ray.backbone.model import Model, SoftPrompt
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.parts.prompts import sampled_words, table_of
from olora_ray.settings.declarations import StageSettings

_KEY_PULL = 0.5


class Pool(SoftPrompt):
    """A pool of soft prompts with a key each, from which every row picks its own."""

    def __init__(self, model: Model, state: State, *, trainable: bool = False) -> None:
        super().__init__()
        self._features, self._top_k = model.features, int(state["top_k"])
        self._shape = state["prompts"].shape
        self.prompts = table_of(state["prompts"].flatten(1), model.device, trainable=trainable)
        self.keys = table_of(state["keys"], model.device, trainable=trainable)
        self.length = self._top_k * self._shape[1]

    def pick(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return each row's prompts, nearest first, and the sum of its distances to their keys."""
        cosines = normalize(self._features(batch)) @ normalize(self.keys.weight).T
        nearest, picks = cosines.topk(self._top_k)
        return self.prompts(picks).view(len(picks), self.length, -1), (1 - nearest).sum(dim=1)

    def forward(self, batch: Batch) -> Tensor:
        return self.pick(batch)[0]

    def state(self) -> State:
        return {
            "prompts": self.prompts.weight.detach().to("cpu", copy=True).view(self._shape),
            "keys": self.keys.weight.detach().to("cpu", copy=True),
            "top_k": torch.tensor([self._top_k]),
        }


class L2P(Method):
    """A state holds the whole pool, which the next task goes on training."""

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        vectors = settings.pool_size * (settings.prompt_length + 1)  # Each prompt has a key.
        return vectors * embedding_width(network)

    @classmethod
    def prompt_tokens(cls, settings: StageSettings, stages: int) -> int:
        return settings.top_k * settings.prompt_length

    def restore(self, history: Sequence[State]) -> None:
        self.model.soft_prompt = Pool(self.model, history[-1]) if history else None

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self._start = history[-1] if history else self._first_pool(stage)
        self.model.soft_prompt = self._pool = Pool(self.model, self._start, trainable=True)

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return _KEY_PULL, 0.0

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        prompts, distances = self._pool.pick(batch)
        fit = token_losses(self.model.forward(batch, prompts), batch.targets).sum()
        return [fit, (distances * batch.target_tokens).sum()]

    def end(self) -> Learned:
        state = self._pool.state()
        return Learned(state, float((state["prompts"] - self._start["prompts"]).norm()))

    def _first_pool(self, stage: Stage) -> State:
        size, length = stage.settings.pool_size, stage.settings.prompt_length
        words = sampled_words(self.model, size * length, stage.seed_for("prompts"))
        generator = torch.Generator().manual_seed(stage.seed_for("keys"))
        return {
            "prompts": words.view(size, length, -1),
            "keys": 2 * torch.rand(size, words.shape[1], generator=generator) - 1,
            "top_k": torch.tensor([stage.settings.top_k]),
        }
