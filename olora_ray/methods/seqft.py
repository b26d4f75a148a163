"""SeqFT: the same weights learn each task in turn, and nothing guards the earlier ones."""

from collections.abc import Sequence

from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.domain.stage import Stage
from olora_ray.methods.base import Learned, Method, State
from olora_ray.methods.parts.trainable import Trainable


class SeqFT(Method):
    """A state holds all trained weights, and replaces its parent's. Many methods build on this."""

    def __init__(self, model: Model, team: Team) -> None:
        super().__init__(model, team)
        self.weights = Trainable(model.network)

    def restore(self, history: Sequence[State]) -> None:
        self.weights.freeze(history[-1] if history else {})

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        self.weights.open(history[-1] if history else {}, stage)

    def end(self) -> Learned:
        return self.weights.learned()
