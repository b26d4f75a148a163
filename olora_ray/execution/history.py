"""The states on a job's path, read from the store only when they are needed."""

from collections.abc import Hashable, Sequence

import safetensors.torch

from olora_ray.backbone.team import Team
from olora_ray.domain.past import Link
from olora_ray.execution.held import Held
from olora_ray.methods.base import State
from olora_ray.store.stages import Job, StageStore


class LostWeightsError(Exception):
    """Weights that a job needs are missing or damaged."""


def path_of(job: Job, checksums: Sequence[str]) -> list[Link]:
    """List the links before the run, and then one of the job's stages for each checksum."""
    pairs = zip(job.stages, checksums, strict=False)
    return [*job.before, *(Link(stage.id, checksum, stage.task) for stage, checksum in pairs)]


class States:
    """Loads states, and keeps the latest ones in memory. All workers of a team call it together."""

    def __init__(self, store: StageStore, team: Team) -> None:
        self._store, self._team = store, team
        self.held = Held[State]()

    def add(self, checksum: str, state: State) -> None:
        """Keep a state that has just been trained, so that it need not be read back."""
        self.held.own[checksum] = state

    def of(self, wanted: Sequence[Link], path: Sequence[Link]) -> list[State]:
        """Return the states of `wanted`, which are links of `path`.

        Raises `LostWeightsError` on every worker if any of them cannot read one.
        """
        found: dict[Hashable, State] = {}
        lost = []
        for link in wanted:
            if (state := self.held.get(link.checksum)) is not None:
                found[link.checksum] = state
            elif content := self._store.weights(link.stage_id, link.checksum):
                found[link.checksum] = safetensors.torch.load(content)
            else:
                lost.append(link)
        if lost_anywhere := {link for links in self._team.gather(lost) for link in links}:
            self._team.first(self._forget, lost_anywhere, path)
            raise LostWeightsError
        self.held.keep_only(found)
        return [found[link.checksum] for link in wanted]

    def _forget(self, lost: set[Link], path: Sequence[Link]) -> None:
        """Make the lost stages count as untrained, and their ancestors that have no weights."""
        earlier = path[: min(map(path.index, lost))]
        for link in reversed(earlier):
            if self._store.has_weights(link.stage_id, link.checksum):
                break
            lost.add(link)
        for link in lost:
            self._store.forget(link.stage_id)
