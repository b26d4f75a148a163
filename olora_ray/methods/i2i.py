"""I2I, Improvise to Initialize (Srinivasan et al., 2023, arXiv 2304.02168).

1. Improvise: a fusion of the earlier adapters learns the new task.
2. Initialize: a fresh adapter learns to give that model's last hidden states, by squared error.
3. Train: the adapter learns the task. Only the adapter is kept.

The second task has one adapter to draw on, and starts from a copy of it.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.parts import bottlenecks
from olora_ray.methods.parts.bottlenecks import FUSION, Bottlenecks
from olora_ray.methods.parts.grafts import count
from olora_ray.settings.declarations import StageSettings


class I2I(Method):
    """A state holds its task's adapter. The three steps above are the phases of a stage."""

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self.layers = Bottlenecks(model)

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        if position > 2 and settings.fusion_epochs:
            return settings
        # On the second task, any number of fusion epochs only means: start from a copy.
        epochs = min(settings.fusion_epochs, 1) if position == 2 else 0
        return replace(settings, fusion_epochs=epochs, fusion_rate=StageSettings.fusion_rate)

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return bottlenecks.size(network, settings.reduction, fused=False)

    @staticmethod
    def phases(stage: Stage, earlier: int) -> Sequence[Stage]:
        own = stage.settings
        if not (earlier and own.fusion_epochs):
            return [stage]
        improvise = stage.in_phase("improvise", own.fusion_epochs, own.fusion_rate)
        initialize = stage.in_phase("initialize", own.fusion_epochs, own.learning_rate)
        train = stage.in_phase("train", own.epochs, own.learning_rate)
        return [improvise, initialize, train] if earlier > 1 else [train]

    def restore(self, history: Sequence[State]) -> None:
        self._teacher: Model | None = None
        self.layers.one(history[-1] if history else {})

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self._improvises, self._teacher = stage.phase == "improvise", None
        if self._improvises:
            self.layers.fused(history, self.layers.new_fusion(stage), trainable=True)
            return
        if stage.phase == "initialize":
            self.layers.fused(history[:-1], history[-1])
            self._teacher = self.model.snapshot()
        start = history[-1] if stage.phase == "train" else self.layers.new_adapter(stage)
        self.layers.one(start, trainable=True)

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return bottlenecks.IDENTITY_PULL, 1.0

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        if self._teacher is None:
            return super().losses(batch)
        with torch.no_grad():
            wanted = _last_states(self._teacher, batch)
        error = (_last_states(self.model, batch) - wanted).square().mean(dim=1).sum()
        return [error.new_zeros(()), error.new_zeros(()), error]

    def penalties(self) -> Sequence[Tensor]:
        return [self.layers.distance_from_identity()] if self._improvises else []

    def end(self) -> Learned:
        if self._improvises:
            return Learned(self.layers.state(*FUSION), 0.0)
        state = self.layers.state()
        facts = {"added_parameters": count(state)}
        return Learned(state, bottlenecks.adapter_norm(state), facts=facts)


def _last_states(model: Model, batch: Batch) -> Tensor:
    """Return the last hidden states of every stack, as one (tokens, width)."""
    last = {stack: states for (stack, _), states in model.hidden_states(batch).items()}
    return torch.cat(list(last.values()))
