"""Passes on what happens in a session: to the tables, the progress display and the listeners."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.progress import Progress
from olora_ray.execution.stored import StoredStages
from olora_ray.runs import estimates, recording
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import RunResult
from olora_ray.search.problem import TrialResult
from olora_ray.store.stages import Job, StageResult
from olora_ray.store.studies import run_log

log = logging.getLogger(__name__)


class Listener:
    """Follows a session, as a tracker does. Override what is of interest."""

    def run_advanced(self, run: RunResult, has_ended: bool) -> None:
        """Called after each stage, with the run as it stands."""

    def trial_recorded(self, trial: TrialResult) -> None:
        """Called when runs that kept in step have been written into the tables."""


@dataclass
class Recorder:
    """Writes down each job and run as it ends. In a dry run it only counts them."""

    planner: Planner
    folder: StudyFolder
    stored: StoredStages
    dry: bool
    progress: Progress = field(default_factory=Progress)
    listeners: list[Listener] = field(default_factory=list)
    run_ids: dict[str, None] = field(default_factory=dict)
    """The runs that this session has recorded, in the sequence in which they ended."""
    first_error: str | None = None
    """Why the first stage to fail did so."""
    _slow_models: set[str] = field(default_factory=set)

    def job_ended(self, job: Job, result: StageResult, was_stored: bool, *, is_trial: bool) -> None:
        """Count a job's stage as done, and write its log if it failed."""
        if result.lost_weights:
            self.folder.files.distrust()
        elif job.stages:
            tokens = estimates.tokens_of(self.planner, job.stages[-1], job.evaluations)
            seconds = result.record.train_seconds, result.eval_seconds
            self.progress.saw(job.stage_id, None if was_stored else (tokens, seconds))
        if not was_stored:
            self._warn_of_stock_pass(job, result)
        if result.record.error and not self.dry:
            self.first_error = self.first_error or result.record.error
            report = recording.failure_report(self.folder.files, job, result)
            self.folder.save(run_log(job.run_id), report)
        # Trials share their earlier stages, and need not read them from the store each time.
        if is_trial and not (result.lost_weights or result.record.error):
            self.stored.remember(job, result)

    def runs_advanced(self, runs: Sequence[RunResult], have_ended: bool) -> None:
        for listener in self.listeners:
            for run in runs:
                listener.run_advanced(run, have_ended)

    def record(self, trial: TrialResult, absorbed_runs: Collection[str]) -> None:
        """Write a trial's runs into the tables, and tell the listeners."""
        if self.dry:
            return
        for result in trial:
            recording.record(self.planner, result, absorbed_runs)
            self.run_ids[result.run_id] = None
            if result.status == "complete" and self.progress.worked:
                estimates.note_timing(self.planner, result)
            if result.error:
                self.say(f"{result.run.order}, {result.run.label}: failed: {result.error}")
        for listener in self.listeners:
            listener.trial_recorded(trial)

    def _warn_of_stock_pass(self, job: Job, result: StageResult) -> None:
        """Say once that a model fell back to the stock forward pass. No one sees a worker's log."""
        used, model = result.record.trained_with.get("forward"), job.base.source
        if used == "stock" != job.execution.forward and model not in self._slow_models:
            self._slow_models.add(model)
            log.warning("warning: %s needs transformers' slower forward pass.", model)

    def say(self, line: str) -> None:
        if not self.dry:
            self.progress.say(line)
