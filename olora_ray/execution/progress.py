"""Stages done and time left: a bar in a terminal, and a line now and then in a job's log."""

import logging
import sys
import threading
import time
from collections.abc import Mapping
from datetime import timedelta

import numpy as np
from tqdm import tqdm

Work = tuple[float, float]
"""An amount of training and one of scoring, in tokens or in seconds."""

_SECONDS_BETWEEN_LINES = 20

log = logging.getLogger(__name__)


class Progress:
    """Counts the stages that were found in the store and those that were worked on.

    Tasks differ a hundredfold in size, so the time left goes by tokens.
    """

    def __init__(self) -> None:
        self.stored: set[str] = set()
        self.worked: set[str] = set()
        self._coming: dict[str, Work] = {}
        self._unknown = 0
        self._typical: Work = (0, 0)
        self._tokens, self._seconds = np.zeros(2), np.zeros(2)
        self._first_at = self._last_at = self._said_at = self._first_seconds = 0.0
        self._bar: tqdm[None] | None = None
        self._lock = threading.RLock()

    @property
    def done(self) -> int:
        return len(self.stored) + len(self.worked)

    @property
    def total(self) -> int:
        return self.done + len(self._coming) + self._unknown

    def expect(self, stages: Mapping[str, Work], more: int, typical: Work) -> None:
        """These stages, with their tokens, and at most `more` others are still to come."""
        with self._lock:
            seen = self.stored | self.worked
            self._coming = {stage: work for stage, work in stages.items() if stage not in seen}
            self._unknown, self._typical = more, typical

    def saw(self, stage_id: str, cost: tuple[Work, Work] | None = None) -> None:
        """`cost` is its tokens and its seconds, unless it was found in the store."""
        with self._lock:
            if stage_id in self.stored or stage_id in self.worked:
                return
            if self._coming.pop(stage_id, None) is None:
                self._unknown = max(self._unknown - 1, 0)
            (self.worked if cost else self.stored).add(stage_id)
            if cost:
                self._tokens, self._seconds = self._tokens + cost[0], self._seconds + cost[1]
                self._last_at = time.monotonic()
                if len(self.worked) == 1:  # Before it lies the start of the groups.
                    self._first_at = self._said_at = self._last_at
                    self._first_seconds = sum(cost[1])
                self._show()

    def seconds_left(self) -> float | None:
        """None until two stages have been timed."""
        with self._lock:
            if (busy := self._seconds.sum() - self._first_seconds) <= 0:
                return None
            tokens = np.reshape(list(self._coming.values()), (-1, 2)).sum(axis=0)
            tokens = tokens + np.multiply(self._typical, self._unknown)
            work = tokens @ (self._seconds / np.maximum(self._tokens, 1))
            # Groups side by side make the clock run slower than their work, and waiting faster.
            return float(work * (self._last_at - self._first_at) / busy)

    def say(self, line: str) -> None:
        with self._lock, tqdm.external_write_mode():
            log.info("%s", line)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _show(self) -> None:
        if (left := self.seconds_left()) is None:
            return
        line = f"{self.done}/{self.total} stages, about {timedelta(seconds=round(left))} left"
        if sys.stdout.isatty():
            if self._bar is None:
                self._bar = tqdm(file=sys.stdout, leave=False, bar_format="{bar:30} {desc}")
            self._bar.total, self._bar.n = self.total, self.done
            self._bar.set_description_str(line)
        elif self._last_at - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at = self._last_at
            log.info("%s", line)
