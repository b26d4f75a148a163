"""Says what a study is waiting for, and gives up once nothing can come."""

from collections.abc import Mapping
from typing import Any

import ray

from olora_ray.execution.layout import Layout
from olora_ray.execution.ray.dispatcher import Status
from olora_ray.execution.ray.placement import GIVE_UP_SECONDS
from olora_ray.utils.errors import StudyError
from olora_ray.utils.text import counted

LONG_SECONDS = 300
"""A job that takes longer than this is reported, and again at this interval."""
STALL_SECONDS = 600


class Watchdog:
    """Looks at the dispatcher's status now and then, for a wait that the user should know of."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._unit, each = ("GPU", 1) if layout.on_gpu else ("CPU", layout.threads)
        self._per_group = layout.workers * each
        self._groups_up = 0
        self._spoke_at = -float("inf")
        self._short_since: float | None = None
        self._looking_since: float | None = None

    def look(self, status: Status, resources: Mapping[str, float], now: float) -> str | None:
        """Return a line to print, if there is one. Raises `StudyError` to give up."""
        has = int(resources.get(self._unit, 0))
        up, groups = status.groups_up, self._layout.groups
        changed = up != self._groups_up
        self._groups_up = up
        is_short = bool(status.queued) and not up and has < self._per_group
        self._short_since = _since(self._short_since, is_short, now)
        if self._short_since is not None and now - self._short_since >= GIVE_UP_SECONDS:
            raise StudyError(
                f"for {GIVE_UP_SECONDS // 60} minutes the cluster has had {has} of the "
                f"{counted(self._per_group, self._unit)} that one group needs.\n"
                "Check its quota and the autoscaler's log, then run the same command."
            )
        if up < groups and (not up or changed):
            needed = groups * self._per_group
            reason = f"The cluster has {has} of the {counted(needed, self._unit)} that they need."
            if has >= needed:
                reason = f"They are starting, or another job holds the {self._unit}s."
            return f"Waiting for workers: {up} of {groups} groups are up. {reason}"
        is_looking = bool(status.looking_up) and not (status.queued or status.working)
        was_looking = self._looking_since is not None
        self._looking_since = _since(self._looking_since, is_looking, now)
        if is_looking and was_looking:
            return "Waiting for the store to answer the cluster's head."
        slow = [
            f"{task} ({took / 60:.0f} min)" for task, took in status.working if took > LONG_SECONDS
        ]
        if slow and now >= self._spoke_at + LONG_SECONDS:
            self._spoke_at = now
            return f"Still training or scoring: {', '.join(slow)}."
        return None


class StallCheck:
    """Gives up on a study that waits for runs while the dispatcher has long been idle."""

    def __init__(self, dispatcher: Any, now: float) -> None:
        self._dispatcher = dispatcher
        self._answered = 0
        self._active_at = now
        self._was_idle = False

    def saw_progress(self, now: float) -> None:
        self._active_at = now
        self._was_idle = False

    def check(self, now: float) -> None:
        """Raise `StudyError` if two checks in a row find the dispatcher idle after a long wait."""
        if now < self._active_at + STALL_SECONDS:
            return
        try:
            status = ray.get(self._dispatcher.status.remote(), timeout=STALL_SECONDS)
        except ray.exceptions.RayError as error:
            raise StudyError(f"the cluster's head does not answer: {error}") from None
        is_busy = status.queued or status.working or status.looking_up
        if is_busy or status.answered != self._answered:
            self._answered = status.answered
            self.saw_progress(now)
        elif self._was_idle:
            raise StudyError(
                "no stage is queued or training, but Ray Tune has not gone on with its trials for "
                f"{STALL_SECONDS // 60} minutes.\n"
                "The head may be out of memory. Run the same command."
            )
        else:  # The last job may only just have ended.
            self._was_idle = True


def _since(start: float | None, holds: bool, now: float) -> float | None:
    """Return the time since which a condition holds, or None if it does not."""
    return (now if start is None else start) if holds else None
