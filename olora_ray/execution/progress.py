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
"""An amount of (training, scoring), in tokens or in seconds."""

_SECONDS_BETWEEN_LINES = 20

log = logging.getLogger(__name__)


class Progress:
    """Counts the stages that were found in the store, and those that were trained or scored.

    Tasks differ a hundredfold in size, so the time left is estimated from tokens.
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
        """Set what is still to come.

        Args:
            stages: the tokens of each stage that is certain to come, by its id.
            more: the most stages that may come besides those.
            typical: the tokens of one of those others.
        """
        with self._lock:
            seen = self.stored | self.worked
            self._coming = {stage: work for stage, work in stages.items() if stage not in seen}
            self._unknown, self._typical = more, typical

    def saw(self, stage_id: str, cost: tuple[Work, Work] | None = None) -> None:
        """Count a stage as done. `cost` is its tokens and seconds, or None if it was stored."""
        with self._lock:
            if stage_id in self.stored or stage_id in self.worked:
                return
            if self._coming.pop(stage_id, None) is None:
                self._unknown = max(self._unknown - 1, 0)
            (self.worked if cost else self.stored).add(stage_id)
            if cost:
                tokens, seconds = cost
                self._tokens = self._tokens + tokens
                self._seconds = self._seconds + seconds
                self._last_at = time.monotonic()
                if len(self.worked) == 1:  # The clock starts here, to leave out the start-up.
                    self._first_at = self._said_at = self._last_at
                    self._first_seconds = sum(seconds)
                self._show()

    def seconds_left(self) -> float | None:
        """Estimate the time that is left. Returns None until two stages have been timed."""
        with self._lock:
            busy = self._seconds.sum() - self._first_seconds
            if busy <= 0:
                return None
            tokens = np.reshape(list(self._coming.values()), (-1, 2)).sum(axis=0)
            tokens = tokens + np.multiply(self._typical, self._unknown)
            work = tokens @ (self._seconds / np.maximum(self._tokens, 1))
            # Scale the seconds of work to those on the clock, by their ratio so far.
            return float(work * (self._last_at - self._first_at) / busy)

    def say(self, line: str) -> None:
        """Print a line without breaking the bar."""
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
