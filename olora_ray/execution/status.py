"""Tell the store how a study is doing, so that `list` and `show` can say so from anywhere."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from olora_ray.execution.runner import Runner
from olora_ray.runs.run import RunResult
from olora_ray.search.problem import StoppedError
from olora_ray.store.studies import BEAT_SECONDS, LOG, claim_stages, write_status

_FIRST_BEAT_SECONDS = 1
_LOG_LINES = 2000


@contextmanager
def reporting(runner: Runner) -> Iterator[None]:
    """Write the study's status and log while this block runs, and once more at its end.

    A session that finds everything in the store and ends normally writes nothing.
    """
    reporter = _Reporter(runner)
    logger = logging.getLogger("olora_ray")
    logger.addHandler(reporter)
    thread = threading.Thread(target=reporter.beat, daemon=True)
    thread.start()
    state, error = "ended", None
    try:
        yield
    except BaseException as stop:
        states = {StoppedError: "stopped", KeyboardInterrupt: "interrupted"}
        state = states.get(type(stop), "failed")
        error = str(stop) if state == "failed" else None
        raise
    finally:
        reporter.over.set()
        thread.join(BEAT_SECONDS)
        logger.removeHandler(reporter)
        # After an `OSError` the store is out of reach, and a write would only wait for it again.
        if not isinstance(sys.exception(), OSError) and (runner.has_started or state != "ended"):
            reporter.write(state, error)


class _Reporter(logging.Handler):
    """Collects the log's lines, and writes them with the status at each beat."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
        self.over = threading.Event()
        self._runner, self._folder = runner, runner.folder
        self._lines = deque[str](maxlen=_LOG_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record))

    def beat(self) -> None:
        pause = _FIRST_BEAT_SECONDS
        while not self.over.wait(pause):
            if self._runner.has_started:
                pause = BEAT_SECONDS
                self.write("running", None)

    def write(self, state: str, error: str | None) -> None:
        progress = self._runner.recorder.progress
        is_running = state == "running"
        status: dict[str, Any] = {
            "state": state,
            "error": error,
            "stages_done": progress.done,
            "stages": progress.total,
            "seconds_left": progress.seconds_left() if is_running else None,
            "runs": list(map(_entry, self._runner.under_way())) if is_running else [],
        }
        files = self._folder.files
        new = [self._lines.popleft() for _ in range(len(self._lines))]
        if error:
            new.append(f"error: {error}")
        with suppress(OSError):  # The study's own writes will say what is wrong.
            claim_stages(files, self._folder.study, self._runner.asked_for.copy())
            write_status(files, self._folder.study, status)
            if new:
                before = (files.read(self._folder.name_of(LOG)) or b"").decode(errors="replace")
                self._folder.save(LOG, "\n".join([*before.splitlines(), *new][-_LOG_LINES:]) + "\n")


def _entry(result: RunResult) -> dict[str, Any]:
    """Describe a run that is under way, as `list` shows it."""
    run = result.run
    return {
        "run_id": result.run_id,
        "role": run.role,
        "label": str(run.label),
        "seed": run.seed,
        "task_order": run.order.name,
        "positions": result.position,
        "tasks": len(run.order),
    }
