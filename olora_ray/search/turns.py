"""Keeps the groups busy with runs that have stages in common."""

import threading
from bisect import insort
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count


@dataclass(order=True)
class _Walker:
    number: int
    steps: Iterator[str] = field(compare=False)
    stage_id: str | None = field(default=None, compare=False)


class Turns:
    """Drives iterators that each yield a stage's id, and get that stage done when resumed.

    At most `width` are resumed at once, the earliest first, so that whole runs end early. One whose
    stage is under way for another is passed over: it would hold a place and give no group work.
    """

    def __init__(self, width: int) -> None:
        self._width = width
        self._threads = ThreadPoolExecutor(width)
        self._numbers = count()
        self._waiting: list[_Walker] = []
        self._going: list[_Walker] = []
        self._closed = False
        self._lock = threading.Lock()

    def add(self, steps: Iterator[str]) -> None:
        """`steps` must not raise."""
        with self._lock:
            self._waiting.append(_Walker(next(self._numbers), steps))
            self._fill()

    def close(self) -> None:
        """Wait for the steps that are under way, and take no more."""
        with self._lock:
            self._closed = True
        self._threads.shutdown()

    def _fill(self) -> None:
        while len(self._going) < self._width and not self._closed:
            taken = {walker.stage_id for walker in self._going} - {None}
            free = (i for i, walker in enumerate(self._waiting) if walker.stage_id not in taken)
            if (index := next(free, None)) is None:
                return
            self._going.append(walker := self._waiting.pop(index))
            self._threads.submit(self._step, walker)

    def _step(self, walker: _Walker) -> None:
        stage_id = next(walker.steps, None)
        with self._lock:
            self._going.remove(walker)
            if stage_id is not None:
                walker.stage_id = stage_id
                insort(self._waiting, walker)
            self._fill()
