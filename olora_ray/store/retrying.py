"""Outlast a bucket's passing errors, and say so meanwhile."""

import logging
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 300
_LONGEST_PAUSE = 10
# pyarrow has one exception for all of them, with the code of AWS or Google in its text.
_LASTING = re.compile(
    "ACCESS_DENIED|ACCESS_KEY|SIGNATURE|NO_SUCH_BUCKET|PERMISSION_DENIED|UNAUTHENTICATED"
)
_BUSY = re.compile(r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|status 5\d\d")

log = logging.getLogger(__name__)


class Retrying:
    """Repeats requests to one location.

    One that has never answered is more likely mistyped than down. So unless it is `known` to be
    right, it is only waited for when it says that it is busy.
    """

    def __init__(self, *, known: bool) -> None:
        self._known, self._warned_at = known, -float("inf")

    def __call__(self, request: Callable[[], T]) -> T:
        start, pause = time.monotonic(), 0.5
        while True:
            try:
                answer = request()
            except FileNotFoundError:
                self._known = True
                raise
            except OSError as error:
                waited, text = time.monotonic() - start, str(error)
                if _LASTING.search(text) or not (self._known or _BUSY.search(text)):
                    raise
                if waited > PATIENCE_SECONDS:
                    raise OSError(f"the results have failed for {waited:.0f} s: {text}") from None
                self._warn(text)
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._known = True
                return answer

    def _warn(self, cause: str) -> None:
        if time.monotonic() > self._warned_at + 30:
            self._warned_at = time.monotonic()
            log.warning("Waiting for the results location, up to %d s: %s", PATIENCE_SECONDS, cause)
