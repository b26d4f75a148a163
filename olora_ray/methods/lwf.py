"""Learning without forgetting (Li and Hoiem, 2016, arXiv 1606.09282).

    loss = cross-entropy + λ1 · T² · KL(teacher ‖ model), both at temperature T

The teacher is the model as the previous task left it. It sees only the new task's rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from olora_ray.backbone.batch import Batch
from olora_ray.backbone.losses import divergences, token_losses
from olora_ray.backbone.model import Model
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State
from olora_ray.methods.seqft import SeqFT
from olora_ray.settings.declarations import StageSettings


class LwF(SeqFT):
    """SeqFT that also learns to keep the previous model's predictions on the new rows."""

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        if position > 1 and settings.lambda1:
            return settings
        return replace(settings, lambda1=0.0, temperature=StageSettings.temperature)

    def restore(self, history: Sequence[State]) -> None:
        self._teacher: Model | None = None
        super().restore(history)

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self.restore(history)
        if history and stage.settings.lambda1:
            self._teacher = self.model.snapshot()
        self._temperature = stage.settings.temperature
        super().begin(history, stage)

    def losses(self, batch: Batch) -> Sequence[Tensor]:
        if self._teacher is None:
            return super().losses(batch)
        with torch.no_grad():
            old = self._teacher.forward(batch)
        new, temperature = self.model.forward(batch), self._temperature
        distillation = (
            divergences(old / temperature, new / temperature, batch.targets).sum() * temperature**2
        )
        return [token_losses(new, batch.targets).sum(), distillation]
