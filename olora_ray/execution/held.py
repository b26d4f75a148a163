"""What a worker keeps in memory from one job to the next."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Held(Generic[T]):
    """Keeps what the latest runs have needed, so that runs which take turns read nothing twice."""

    def __init__(self) -> None:
        self._by_run: dict[str, dict[Hashable, T]] = {}
        self.own: dict[Hashable, T] = {}
        """What the run whose turn it is holds."""

    def turn_to(self, run_id: str, runs: int) -> None:
        """Begin a job of a run, and keep what so many `runs` hold, this one included.

        A new run takes over from the oldest, since they may have their first stages in common.
        """
        self.own = self._by_run.pop(run_id, {})
        while len(self._by_run) >= runs:
            oldest = self._by_run.pop(next(iter(self._by_run)))
            self.own = self.own or oldest
        self._by_run[run_id] = self.own

    def get(self, key: Hashable) -> T | None:
        return next((own[key] for own in (self.own, *self._by_run.values()) if key in own), None)

    def keep_only(self, values: dict[Hashable, T]) -> None:
        """Replace what this run holds."""
        self.own.clear()
        self.own.update(values)
