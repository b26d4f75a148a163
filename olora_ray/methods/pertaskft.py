"""PerTaskFT: a model for each task, trained from the pretrained one. It needs the task id."""

from collections.abc import Sequence

from olora_ray.domain.stage import Stage
from olora_ray.methods.base import State
from olora_ray.methods.seqft import SeqFT


class PerTaskFT(SeqFT):
    """SeqFT that ignores its history."""

    def begin(self, history: Sequence[State], stage: Stage) -> None:
        super().begin([], stage)
