"""One Ray Tune experiment for a whole study, whose trials the strategies hand in as they go.

The stock `OptunaSearch` tells Optuna that a stopped trial is complete, and `Tuner.restore` cannot
raise a budget. So the strategies talk to Optuna themselves, and a study resumes from the store.
"""

import logging
import queue
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.ray.batch_queue import DispatchedBatch
from olora_ray.execution.ray.placement import ON_HEAD
from olora_ray.execution.ray.pool import Pool
from olora_ray.execution.ray.trainable import StageTrainable
from olora_ray.utils.environment import environment, log_levels
from olora_ray.utils.errors import StudyError

_IDLE_SECONDS = 0.2
_CLOSING_SECONDS = 20
_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new output prints its banner even when told not to.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "60",  # How often the loggers' files reach the study's folder.
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S": "1000000",
    "TUNE_WARN_INSUFFICENT_RESOURCE_THRESHOLD_S_AUTOSCALER": "1000000",
}

Config = dict[str, Any]


class _Proposal(NamedTuple):
    dispatched: DispatchedBatch
    config: Config
    only_reports: bool


class TuneBridge:
    """Runs batches as Tune trials. After each stage, Tune's scheduler resumes the batch."""

    def __init__(self, pool: Pool, folder: StudyFolder) -> None:
        self._searcher = _Searcher(pool)
        self._pool, self._folder = pool, folder
        self._error: Exception | None = None
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._thread = threading.Thread(target=self._fit, daemon=True)
        self._thread.start()

    def add(self, dispatched: DispatchedBatch, config: Config) -> None:
        """Make a trial of a batch whose first jobs have been sent.

        If those are also its last, as a sibling's are, the trial has only to report them. Such
        trials start when their results are in, and take turns on one actor. Side by side, Tune
        would start a process for each, and kill it as soon as another actor came free.
        """
        proposal = _Proposal(dispatched, config, dispatched.batch.is_on_last_jobs)
        if proposal.only_reports:
            dispatched.in_flight.future().add_done_callback(lambda _: self._propose(proposal))
        else:
            self._propose(proposal)

    def close(self) -> None:
        """End the experiment, and upload Tune's logs if they were kept on this machine."""
        self._searcher.closed = True
        self._searcher.proposed.put(None)
        self._thread.join(_CLOSING_SECONDS)
        with self._scratch, ThreadPoolExecutor(16) as threads:  # A failed upload is ignored.
            threads.map(self._upload, filter(Path.is_file, Path(self._scratch.name).rglob("*")))

    def _propose(self, proposal: _Proposal) -> None:
        self._searcher.proposed.put(proposal)
        if self._error:
            proposal.dispatched.batch.fail(self._error)

    def _fit(self) -> None:
        pending = {"TUNE_MAX_PENDING_TRIALS_PG": str(self._pool.layout.groups)}
        cause = "it ended early"
        try:
            with environment(_ENVIRONMENT | pending), log_levels({"ray.tune": logging.ERROR}):
                self._tuner().fit()
        except Exception as error:
            cause = str(error)
        self._error = StudyError(f"Ray Tune has failed: {cause}")
        for trial in [*self._searcher.active.values(), *self._searcher.proposed.queue]:
            if trial:
                trial.dispatched.batch.fail(self._error)

    def _upload(self, path: Path) -> None:
        self._folder.save(f"tune/{path.relative_to(self._scratch.name)}", path.read_bytes())

    def _tuner(self) -> tune.Tuner:
        files = self._folder.files
        # Tune would stop the search at a bucket's first error, so there its logs are copied later.
        logs = files.path(self._folder.name_of("tune")) if files.is_local else self._scratch.name
        trainable = type("StageTrainable", (StageTrainable,), {"dispatcher": self._pool.name})
        return tune.Tuner(
            # A trial holds no CPU, or it could starve the workers that it waits for.
            tune.with_resources(trainable, tune.PlacementGroupFactory([ON_HEAD])),
            tune_config=tune.TuneConfig(
                search_alg=self._searcher,
                scheduler=_Scheduler(self._searcher),
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"{trial.config['run_id']}-{trial.trial_id}",
            ),
            run_config=tune.RunConfig(
                name=datetime.now(UTC).strftime("%Y-%m-%d_%H-%M-%S_%f"),
                storage_path=logs,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )


class _Searcher(Searcher):
    """Suggests to Tune what the strategies have proposed, one trial for each group."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self._pool = pool
        self.proposed: queue.Queue[_Proposal | None] = queue.Queue()
        self.active: dict[str, _Proposal] = {}
        self.closed = False

    def suggest(self, trial_id: str) -> Config | str | None:
        is_full = len(self.active) >= self._pool.layout.groups
        is_reporting = any(trial.only_reports for trial in self.active.values())
        if (is_full or is_reporting) and not self.closed:
            return None
        try:
            trial = self.proposed.get(block=not self.active, timeout=_IDLE_SECONDS)
        except queue.Empty:
            trial = None
        if self.closed:
            return str(Searcher.FINISHED)
        if trial is None:
            return None
        self.active[trial_id] = trial
        self._send_step(trial_id)
        return trial.config

    def step_done(self, trial_id: str) -> bool:
        """Advance the trial's batch. Returns whether it goes on."""
        dispatched = self.active[trial_id].dispatched
        goes_on = dispatched.resume()
        if goes_on:
            self._send_step(trial_id)
        return goes_on

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        trial = self.active.pop(trial_id, None)
        if trial and error and not trial.dispatched.batch.future.done():
            self.proposed.put(trial)  # Its actor died. It goes on where it was, as a new trial.

    def save(self, checkpoint_path: str) -> None:
        """Save nothing: a study resumes from the store."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain searcher: Tune pickles its configuration, and a queue cannot be."""
        return Searcher, ()

    def _send_step(self, trial_id: str) -> None:
        dispatched = self.active[trial_id].dispatched
        stages = dispatched.batch.jobs()[0].stages
        position = stages[-1].position if stages else 0
        self._pool.dispatcher.send.remote(trial_id, (position, dispatched.in_flight))


class _Scheduler(FIFOScheduler):
    """Stops a trial at the task where its runs end, fail or are pruned."""

    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self._searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        goes_on = self._searcher.step_done(trial.trial_id)
        return str(TrialScheduler.CONTINUE if goes_on else TrialScheduler.STOP)
