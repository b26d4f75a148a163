"""The states on a job's path, read from the store only when they are needed."""

from collections.abc import Sequence
from typing import NamedTuple

import safetensors.torch

from olora_ray.backbone.team import Team
from olora_ray.methods.base import State
from olora_ray.store.stages import INITIAL, Job, StageStore


class Link(NamedTuple):
    """One stage on a job's path, with the checksum of its weights."""

    stage_id: str
    checksum: str
    task: str | None


class LostWeightsError(Exception):
    """Weights that a job needs are missing or damaged."""


def path_of(job: Job, checksums: Sequence[str]) -> list[Link]:
    """The user's adapter if there is one, then the job's first stages, one for each checksum."""
    pairs = zip(job.stages, checksums, strict=False)
    links = [Link(stage.id, checksum, stage.task) for stage, checksum in pairs]
    return [Link(INITIAL, job.initial, None), *links] if job.initial else links


class States:
    """Holds on to those that were last asked for. All workers of a team ask together."""

    def __init__(self, store: StageStore, team: Team) -> None:
        self._store, self._team = store, team
        self._held: dict[str, State] = {}

    def add(self, checksum: str, state: State) -> None:
        self._held[checksum] = state

    def of(self, wanted: Sequence[Link], path: Sequence[Link]) -> list[State]:
        """`wanted` are part of `path`."""
        found, lost = {}, []
        for link in wanted:
            if link.checksum in self._held:
                found[link.checksum] = self._held[link.checksum]
            elif content := self._store.weights(link.stage_id, link.checksum):
                found[link.checksum] = safetensors.torch.load(content)
            else:
                lost.append(link)
        if anywhere := {link for links in self._team.gather(lost) for link in links}:
            self._team.first(self._forget, anywhere, path)
            raise LostWeightsError
        self._held = found
        return [found[link.checksum] for link in wanted]

    def _forget(self, lost: set[Link], path: Sequence[Link]) -> None:
        """Have them trained again, with as many of their ancestors as that takes."""
        earlier = path[: min(map(path.index, lost))]
        for link in reversed(earlier):
            if self._store.has_weights(link.stage_id, link.checksum):
                break
            lost.add(link)
        for link in lost:
            self._store.forget(link.stage_id)
