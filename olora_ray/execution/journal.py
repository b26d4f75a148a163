"""Each search as an Optuna study in one journal file, for `optuna-dashboard` and Optuna's plots.

Each session writes the file anew from the trials that it records. Nothing is resumed from it.
"""

import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.recorder import Listener
from olora_ray.execution.runner import Runner
from olora_ray.search.problem import Problem, TrialResult, has_no_error, is_complete
from olora_ray.search.space.ranges import KIND, SEPARATOR, Choice, Range
from olora_ray.settings.declarations import PER_TASK

JOURNAL = "optuna.log"
_SECONDS_BETWEEN_SAVES = 5


@contextmanager
def journal_of(runner: Runner, problems: Sequence[Problem]) -> Iterator[None]:
    """Add to the journal every trial that is recorded inside this block."""
    if runner.dry:
        yield
        return
    with closing(Journal(runner.folder, problems)) as journal:
        runner.recorder.listeners.append(journal)
        yield
        runner.recorder.listeners.remove(journal)


class Journal(Listener):
    """Collects the trials of some problems, and keeps a copy in the study's folder."""

    def __init__(self, folder: StudyFolder, problems: Sequence[Problem]) -> None:
        self._folder, self._problems = folder, problems
        self._scratch = tempfile.TemporaryDirectory()
        self._path = Path(self._scratch.name, JOURNAL)
        storage = JournalStorage(JournalFileBackend(str(self._path)))
        self._studies = [
            optuna.create_study(
                storage=storage,
                study_name=problem.name,
                directions=["maximize"] * (2 if problem.objective.pareto else 1),
            )
            for problem in problems
        ]
        self._seen: set[str] = set()
        self._saved_at = 0.0
        self._lock = threading.Lock()

    def trial_recorded(self, trial: TrialResult) -> None:
        run = trial[0].run
        # A curriculum's trials are on orders of its own making, but it has only one problem.
        index = next((i for i, p in enumerate(self._problems) if run.order == p.order), 0)
        with self._lock:
            # A contest's scores are on other seeds, and would pass for better or worse trials.
            is_trial = run.role in ("trial", "baseline") and run.seed in self._problems[0].seeds
            if is_trial and trial[0].run_id not in self._seen:
                self._seen.add(trial[0].run_id)
                self._studies[index].add_trial(_frozen(self._problems[index], trial))
                if time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
                    self._save()

    def close(self) -> None:
        with self._lock, self._scratch:
            self._save()

    def _save(self) -> None:
        self._folder.save(JOURNAL, self._path.read_bytes())
        self._saved_at = time.monotonic()


def _frozen(problem: Problem, trial: TrialResult) -> FrozenTrial:
    """Make an Optuna trial. Only one that learned every task has the objective's value."""
    run = trial[0].run
    reached = min(result.position for result in trial)
    state = TrialState.PRUNED if has_no_error(trial) else TrialState.FAIL
    searched = [(n, s, v) for n, s, v in _parameters(problem, trial) if s.unit(v) is not None]
    scored = [p for p in range(1, reached + 1) if len(trial[0].answers("validation", p)) == p]
    return create_trial(
        state=TrialState.COMPLETE if is_complete(trial) else state,
        values=problem.objective.values(trial) if is_complete(trial) else None,
        params={name: _plain(value) for name, _, value in searched},
        distributions={name: _distribution(span) for name, span, _ in searched},
        intermediate_values={p: problem.objective.value(trial, p) for p in scored},
        user_attrs={"label": run.label, "run_ids": [result.run_id for result in trial]},
        # Optuna's `best_trial` passes over a trial that breaks a constraint, as the search does.
        constraints={"outside the space": float(not problem.space.contains(run.settings))},
    )


def _parameters(problem: Problem, trial: TrialResult) -> Iterator[tuple[str, Range, Any]]:
    """Yield (name, range, value), with names such as `rank`, `lambda1@3` and `kfac/lambda1@3`."""
    run = trial[0].run
    prefix = ""
    space = problem.space.kind_of(run.settings)
    for name, kind in problem.space.branches.items():
        if kind is space:
            prefix = name + SEPARATOR
            yield KIND, Choice(tuple(problem.space.branches)), name
    ranges = dict(space.overrides)
    for key, rule in space.rules.items():
        if rule.shape == "constant":
            value = getattr(run.settings, key)
            yield prefix + key, rule.range, value[0] if key in PER_TASK else value
        else:
            ranges = {(key, position): rule.range for position in space.positions} | ranges
    for (key, position), span in sorted(ranges.items()):
        if not run.until or position <= run.until:
            yield f"{prefix}{key}@{position}", span, run.settings.at(position)[key]


def _distribution(span: Range) -> BaseDistribution:
    if isinstance(span, Choice):
        return CategoricalDistribution([_plain(value) for value in span.values])
    low, log = (0, False) if span.zero else (span.low, span.log)
    if span.whole:
        return IntDistribution(int(low), int(span.high), log)
    return FloatDistribution(low, span.high, log)


def _plain(value: Any) -> Any:
    """Join a list, such as `target_modules`, into text, since Optuna cannot store lists."""
    return "+".join(value) if isinstance(value, tuple) else value
