"""A stage, and the untrained model that stages build on."""

from dataclasses import dataclass, replace
from typing import Self

from olora_ray.domain.ids import seed_of
from olora_ray.settings.declarations import Precision, StageSettings

DEMO_MODELS = ("demo-narrow", "demo", "demo-wide")
"""The toy models, whose weights are set by formula and not pretrained."""


@dataclass(frozen=True)
class ModelSpec:
    """The untrained model that a run starts from, and the method that adapts it."""

    source: str
    """A Hub id, or a folder."""
    revision: str
    """The Hub commit, or the checksum of the folder."""
    is_folder: bool = False
    precision: Precision = "fp32"
    method: str = "olora"
    encoder: "ModelSpec | None" = None
    extractor: "ModelSpec | None" = None


@dataclass(frozen=True)
class Stage:
    """One task learned on top of a parent stage."""

    id: str
    parent_id: str
    position: int
    task: str
    seed: int
    rows: str
    """The id of the `Examples` to train on."""
    settings: StageSettings
    phase: str = ""
    tokens: int = 0
    """The tokens of all its steps, as the planner counts them for the estimates."""

    def in_phase(self, phase: str, epochs: int, learning_rate: float) -> Self:
        """Return a copy for one phase of a method that trains a stage in several."""
        settings = replace(self.settings, epochs=epochs, learning_rate=learning_rate)
        return replace(self, phase=phase, settings=settings)

    def seed_for(self, *purpose: object) -> int:
        """Derive a seed for one purpose. It ignores the settings, so siblings share it."""
        return seed_of(self.seed, self.position, self.task, *purpose)
