"""What a tracker is told, and what it has to do with it."""

from dataclasses import dataclass
from typing import Any, Protocol

from olora_ray.store.files import Files

Points = dict[int, dict[str, float]]
"""Values by name, for each step. Steps count on from one task to the next."""


@dataclass(frozen=True)
class RunInfo:
    """A run, as a tracker shows it."""

    files: Files
    study: str
    run_id: str
    name: str
    config: dict[str, Any]


class TrackedRun(Protocol):
    """One run in one tracker. Sending it a stage again, in a later command, must add nothing."""

    def __init__(self, info: RunInfo) -> None: ...
    def log(self, position: int, points: Points) -> None: ...
    def finish(self, *, failed: bool) -> None: ...
