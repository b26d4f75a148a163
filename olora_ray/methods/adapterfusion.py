"""AdapterFusion (Pfeiffer et al., 2021, arXiv 2005.00247).

Each task trains a bottleneck adapter. Then all adapters so far are frozen, and the task learns
attention over their outputs:

    loss = cross-entropy + 0.01 · ‖V − I‖²

A task is answered with its own fusion, so it needs the task id and forgets nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor, nn

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.evaluation import Diagnostic
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, Probe, State
from olora_ray.methods.parts import bottlenecks
from olora_ray.methods.parts.bottlenecks import FUSION, Bottlenecks
from olora_ray.methods.parts.grafts import count
from olora_ray.settings.declarations import StageSettings


class AdapterFusion(Method):
    """A state holds its task's adapter and, from the second task on, its fusion layers."""

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self.layers = Bottlenecks(model)

    @staticmethod
    def in_effect(settings: StageSettings, position: int) -> StageSettings:
        if position > 1 and settings.fusion_epochs:
            return settings
        return replace(settings, fusion_epochs=0, fusion_rate=StageSettings.fusion_rate)

    @classmethod
    def size(cls, network: nn.Module, settings: StageSettings) -> int:
        return bottlenecks.size(network, settings.reduction, fused=settings.fusion_epochs > 0)

    @staticmethod
    def phases(stage: Stage, earlier: int) -> Sequence[Stage]:
        epochs, rate = stage.settings.fusion_epochs, stage.settings.fusion_rate
        return [stage, stage.in_phase("fuse", epochs, rate)] if earlier and epochs else [stage]

    def restore(self, history: Sequence[State]) -> None:
        if history and bottlenecks.is_fused(history[-1]):
            self.layers.fused(history, history[-1])
        else:
            self.layers.one(history[-1] if history else {})

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self._adapter = history[-1] if stage.phase else {}
        if stage.phase:
            self.layers.fused(history, self.layers.new_fusion(stage), trainable=True)
        else:
            self.layers.one(self.layers.new_adapter(stage), trainable=True)

    def strengths(self, settings: StageSettings) -> tuple[float, float]:
        return bottlenecks.IDENTITY_PULL, 0.0

    def penalties(self) -> Sequence[Tensor]:
        return [self.layers.distance_from_identity()] if self._adapter else []

    def end(self) -> Learned:
        state = self._adapter | self.layers.state(*FUSION) if self._adapter else self.layers.state()
        facts = {"added_parameters": count(state)}
        return Learned(state, bottlenecks.adapter_norm(state), facts=facts)

    def inspect(self, history: Sequence[State], probe: Probe) -> list[Diagnostic]:
        self.restore(history)
        is_fused = bottlenecks.is_fused(history[-1])
        return self.layers.mean_shares("fusion weight", probe.examples) if is_fused else []
