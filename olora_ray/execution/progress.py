"""Stages done and time left: a bar in a terminal, and a line now and then in a job's log."""

import logging
import sys
import threading
import time
from datetime import timedelta

from tqdm import tqdm

_SECONDS_BETWEEN_LINES = 20

log = logging.getLogger(__name__)


class Progress:
    """Counts the stages that were found in the store and those that were worked on."""

    def __init__(self) -> None:
        self.stored: set[str] = set()
        self.worked: set[str] = set()
        self._total = 0
        self._first_at = self._said_at = 0.0
        self._bar: tqdm[None] | None = None
        self._lock = threading.Lock()

    @property
    def done(self) -> int:
        return len(self.stored) + len(self.worked)

    def expect(self, stages: int) -> None:
        """At most so many stages are still to come."""
        self._total = self.done + stages

    def saw(self, stage_id: str, *, stored: bool) -> None:
        with self._lock:
            if stage_id in self.stored or stage_id in self.worked:
                return
            (self.stored if stored else self.worked).add(stage_id)
            if not stored:
                self._show()

    def say(self, line: str) -> None:
        with self._lock, tqdm.external_write_mode():
            log.info("%s", line)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _show(self) -> None:
        now, total = time.monotonic(), max(self._total, self.done)
        if len(self.worked) == 1:  # Its time includes the start of the groups.
            self._first_at = self._said_at = now
            return
        pace = (now - self._first_at) / (len(self.worked) - 1)
        left = timedelta(seconds=round(pace * (total - self.done)))
        line = f"{self.done}/{total} stages, about {left} left"
        if sys.stdout.isatty():
            if self._bar is None:
                self._bar = tqdm(file=sys.stdout, leave=False, bar_format="{bar:30} {desc}")
            self._bar.total, self._bar.n = total, self.done
            self._bar.set_description_str(line)
        elif now - self._said_at >= _SECONDS_BETWEEN_LINES:
            self._said_at = now
            log.info("%s", line)
