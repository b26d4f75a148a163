"""The interface of a tracker."""

from dataclasses import dataclass
from typing import Any, Protocol

from olora_ray.store.files import Files

Points = dict[int, dict[str, float]]
"""The values to log at each step, by name. Steps are counted across all tasks of a run."""


@dataclass(frozen=True)
class RunInfo:
    """A run, as a tracker shows it."""

    files: Files
    study: str
    run_id: str
    name: str
    config: dict[str, Any]


class TrackedRun(Protocol):
    """One run in one tracker. A stage that a later session sends again must add nothing."""

    def __init__(self, info: RunInfo) -> None: ...
    def log(self, position: int, points: Points) -> None: ...
    def finish(self, *, failed: bool) -> None: ...
