"""Retry a bucket's temporary errors for some minutes, with a warning while it lasts."""

import logging
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 300
_LONGEST_PAUSE = 10
# pyarrow raises `OSError` for every failure, with the error code of AWS or Google in its text.
_LASTING = re.compile(
    "ACCESS_DENIED|ACCESS_KEY|SIGNATURE|NO_SUCH_BUCKET|PERMISSION_DENIED|UNAUTHENTICATED"
    "|No space left"
)
# Google's UNAVAILABLE is a 429 or a 503, unless curl has reached no server at all.
_BUSY = re.compile(
    r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|status 5\d\d|UNAVAILABLE(?!.*CURL)"
)

log = logging.getLogger(__name__)


class Retrying:
    """Repeats the failed requests to one store.

    A store that has never answered is more likely mistyped than down. So unless it is `known` to be
    right, a request is repeated only if the store says that it is busy.
    """

    def __init__(self, *, known: bool) -> None:
        self._known = known
        self._warned_at = -float("inf")

    def __call__(self, request: Callable[[], T]) -> T:
        start = time.monotonic()
        pause = 0.5
        while True:
            try:
                answer = request()
            except FileNotFoundError:
                self._known = True
                raise
            except OSError as error:
                waited = time.monotonic() - start
                text = str(error)
                if _LASTING.search(text) or not (self._known or _BUSY.search(text)):
                    raise
                if waited > PATIENCE_SECONDS:
                    raise OSError(f"the store has failed for {waited:.0f} s: {text}") from None
                self._warn(text)
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._known = True
                return answer

    def _warn(self, cause: str) -> None:
        if time.monotonic() > self._warned_at + 30:
            self._warned_at = time.monotonic()
            log.warning("Waiting for the store, up to %d s: %s", PATIENCE_SECONDS, cause)
