"""Elastic weight consolidation (Kirkpatrick et al., 2017, arXiv 1612.00796).

    loss = cross-entropy + λ1 · ½ Σ_t Σ_i F_t,i (θ_i − θ_t,i)²

θ_t are the weights after task t, and F_t is the diagonal of the empirical Fisher there. Up to a
constant, the sum over tasks equals a single such term, with the Fisher F = Σ F_t and the anchor
Σ F_t θ_t / F in place of θ_t. So a state keeps only these two beside its weights.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State, trained_entries
from olora_ray.methods.seqft import SeqFT
from olora_ray.settings.declarations import StageSettings


class EWC(SeqFT):
    """SeqFT with a penalty that pulls each weight toward its anchor."""

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        return replace(settings, lambda1=0.0) if position == 1 else settings

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        """Count each trained weight three times: itself, its Fisher entry and its anchor."""
        entries = trained_entries(network, settings)
        scale = 0 if settings.trainable == "full" else 1  # A LoRA's scale is not trained.
        return 3 * (entries - scale) + scale

    def restore(self, history: Sequence[State]) -> None:
        self._past: State = {}
        super().restore(history)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        super().begin(history, stage)
        state = history[-1] if history else {}
        self._past = {key: state[key].to(self.model.device) for key in state if ":" in key}

    def penalties(self) -> Sequence[Tensor]:
        if not self._past:
            return []
        pulls = [
            (self._past[f"{key}:fisher"] * (weight - self._past[f"{key}:anchor"]).square()).sum()
            for key, weight in self.weights.live().items()
        ]
        return [torch.stack(pulls).sum() / 2]

    def consolidate(self, history: Sequence[State], stage: Stage, examples: Examples) -> State:
        old, new = [{}, *history][-2:]
        merged = {}
        for key, fisher in self._fisher(new, stage, examples).items():
            total = fisher + old.get(f"{key}:fisher", 0)
            share = (fisher / total).nan_to_num(nan=1.0)
            merged[f"{key}:fisher"] = total
            merged[f"{key}:anchor"] = old.get(f"{key}:anchor", new[key]).lerp(new[key], share)
        return merged

    def _fisher(self, state: State, stage: Stage, examples: Examples) -> State:
        """Return the mean squared gradient of log p(answer | row) over rows, without dropout."""
        self.weights.open(state, stage)
        self.model.network.eval()
        weights = self.weights.live()
        sums = [torch.zeros_like(weight) for weight in weights.values()]
        order = np.random.default_rng(stage.seed_for("fisher")).permutation(len(examples))
        rows = order[: stage.settings.fisher_rows]
        for row in rows[self.team.rank :: self.team.size]:
            [loss] = self.losses(Batch.of(examples, row[None], self.model.device))
            gradients = torch.autograd.grad(loss, [*weights.values()], materialize_grads=True)
            torch._foreach_addcmul_(sums, gradients, gradients)
        means = ((self.team.sum(total) / len(rows)).cpu() for total in sums)
        return dict(zip(weights, means, strict=True))
