"""Sends runs to one tracker from a thread of its own, so that it can never hold up a study."""

import logging
import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from statistics import fmean

from olora_ray.execution.recorder import Listener
from olora_ray.execution.tracking import TRACKERS
from olora_ray.execution.tracking.base import Points, RunInfo, TrackedRun
from olora_ray.runs.planner import Planner
from olora_ray.runs.recording import config_of, plugin_tags
from olora_ray.runs.run import RunResult
from olora_ray.store.tables import read_part

PATIENCE_SECONDS = 60
"""How long a study that has ended waits for a tracker which makes no progress."""

log = logging.getLogger(__name__)


@dataclass
class _OpenRun:
    tracked: TrackedRun
    next_position: int = 0
    steps: int = 0


class TrackerFeed(Listener):
    """Feeds one tracker. After the tracker's first error, it warns once and sends nothing more."""

    def __init__(self, name: str, planner: Planner) -> None:
        self._name, self._planner = name, planner
        self._updates: queue.SimpleQueue[tuple[RunResult, bool] | None] = queue.SimpleQueue()
        self._open: dict[str, _OpenRun] = {}
        self._ended: set[str] = set()
        self._sent = 0
        self._is_off = False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def run_advanced(self, run: RunResult, has_ended: bool) -> None:
        if not self._is_off:
            self._updates.put((run, has_ended))

    def close(self) -> None:
        """Wait for the tracker to take what is queued, for as long as it makes progress."""
        self._updates.put(None)
        before = -1
        while self._thread.is_alive() and self._sent > before:
            before = self._sent
            self._thread.join(PATIENCE_SECONDS)
        if self._thread.is_alive():
            self._give_up(f"it did not answer for {PATIENCE_SECONDS} seconds")

    def _work(self) -> None:
        try:
            for result, has_ended in iter(self._updates.get, None):
                if result.run_id not in self._ended and (result.position or has_ended):
                    self._send(result, has_ended)
                self._sent += 1
            for run in self._open.values():  # The study was stopped.
                run.tracked.finish(failed=True)
        except Exception as error:
            self._give_up(f"{type(error).__name__}: {str(error).strip().rstrip('.')}")

    def _give_up(self, cause: str) -> None:
        self._is_off = True
        log.warning(
            "warning: --track %s has stopped: %s. The study is not affected, and the same command "
            "sends what is missing.",
            self._name,
            cause,
        )

    def _send(self, result: RunResult, has_ended: bool) -> None:
        if result.run_id not in self._open:
            tracked = resolve_name(TRACKERS[self._name])(self._info(result))
            self._open[result.run_id] = _OpenRun(tracked)
        run = self._open[result.run_id]
        for position in range(run.next_position, len(result.results)):
            points: Points = dict(enumerate(self._losses(result, position), run.steps + 1))
            run.next_position = position + 1
            run.steps += len(points)
            if scores := _scores(result, position):
                points[run.steps] = points.get(run.steps, {}) | scores
            if points:
                run.tracked.log(position, points)
        if has_ended:
            self._ended.add(result.run_id)
            self._open.pop(result.run_id).tracked.finish(failed=bool(result.error))

    def _info(self, result: RunResult) -> RunInfo:
        run, planner = result.run, self._planner
        order = f"order {run.order.name}, " if run.order.name.isdecimal() else ""
        return RunInfo(
            planner.files,
            planner.study,
            result.run_id,
            f"{run.label}, {order}seed {run.seed}",
            config_of(planner, run)
            | {"role": run.role, "seed": run.seed, "plugins": plugin_tags(planner, run)},
        )

    def _losses(self, result: RunResult, position: int) -> Iterator[dict[str, float]]:
        for stage in self._planner.plan(result.run).stages:
            if stage.position == position:
                found = read_part(self._planner.files, "steps", stage.id)
                for row in found[0].drop_columns(["stage_id", "step"]).to_pylist() if found else []:
                    yield {f"train/{name}": v for name, v in row.items() if v is not None}


def _scores(result: RunResult, position: int) -> dict[str, float]:
    scored = result.results[position].answers
    scores = {
        f"{evaluation.split}/{evaluation.task}": answers.accuracy
        for evaluation, answers in scored.items()
    }
    for split in result.run.splits if position else ():
        seen = result.answers(split, position)
        if len(seen) == position:
            scores[f"average/{split}"] = fmean(answers.accuracy for answers in seen.values())
    return scores | {"position": position} if scores else {}
