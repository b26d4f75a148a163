"""All the tasks that a trained run has learned: their statistics, and their rows if at hand."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import safetensors.torch
import torch

from olora_ray.backbone.global_state import restoring_gpu_flags
from olora_ray.backbone.model import has_fast_bf16
from olora_ray.backbone.team import Team
from olora_ray.data.base import NoTasks
from olora_ray.data.benchmarks.general import General
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.past import Past
from olora_ray.engine.engine import Engine
from olora_ray.execution.layout import Demand
from olora_ray.execution.opening import open_backend
from olora_ray.methods.base import State
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.models import ModelInfo
from olora_ray.runs.origin import Origin
from olora_ray.runs.protection import Protection, kinds_like
from olora_ray.settings.declarations import Execution, StatisticsSettings
from olora_ray.store.stages import Job, StageStore
from olora_ray.store.studies import read_study
from olora_ray.studies.after import past_after
from olora_ray.studies.lookup import TrainedRun
from olora_ray.trained import loading
from olora_ray.trained.outputs import ScoreChange
from olora_ray.utils.errors import InputError, StudyError
from olora_ray.utils.text import listed


@dataclass(frozen=True)
class Statistics:
    """The statistics of every task that a run protects."""

    settings: StatisticsSettings
    states: list[State]


class Stream:
    """A trained run together with the runs that it goes on from."""

    def __init__(self, run: TrainedRun, model: ModelInfo) -> None:
        self._run, self._model, self._store = run, model, StageStore(run.files)
        self.past: Past = past_after(run)
        self.inputs = (read_study(run.files, run.row["study"]) or {}).get("inputs", {})

    def stored_statistics(self) -> Statistics | None:
        """Return the statistics of all tasks, if they are stored."""
        for kind in kinds_like(self._usual):
            if all(self._protection.stored(one, kind) for one in self.past.protected):
                return self._read(kind)
        return None

    def statistics(self) -> Statistics:
        """Return the statistics of all tasks, and measure in this process any that are missing."""
        if stored := self.stored_statistics():
            return stored
        run, past, kind = self._run, self.past, self._usual
        can_have = self._protection.can_have
        if lacking := [t for one in past.protected if not can_have(one, kind) for t in one.tasks]:
            raise InputError(
                f"--statistics: run {run.id} kept none of {listed(lacking)}, or they are damaged. "
                "The rows that it learned them from are not at hand either.\n"
                "Put those files back where they were, or leave out --statistics."
            )
        plugins = tuple(filter(None, [run.method_spec.plugin]))
        job = Job(
            *(run.files.location, run.id, run.base, past.root, (), (), (), Execution("torch")),
            before=past.links,
            root_checksum=past.checksum,
            protected=past.protected,
            keeps=kind,
            plugins=plugins,
        )
        with open_backend(local=True) as backend:
            result = backend.do_job(job, self._datasets.by_id, backend.layout(Demand()))
        if result.record.error or result.lost_weights:
            cause = result.record.error or "the weights of an earlier stage are gone"
            raise StudyError(f"the statistics of run {run.id} were not measured: {cause}")
        return self._read(kind)

    @restoring_gpu_flags()
    def score_changes(self, whole: list[State], compressed: list[State]) -> list[ScoreChange]:
        """Score each task under both histories, on test or else on validation rows."""
        run, rows = self._run, self._protection.rows
        found: dict[str, Evaluation] = {}
        for split in ("test", "validation"):
            found = {e.task: e for e in rows.evaluations(split, run.settings)} | found
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        precision = run.base.precision if has_fast_bf16(device) else "fp32"
        engine = Engine(
            lambda: loading.untrained(run, precision, device), "olora", Execution(), Team(device)
        )
        before, after = (
            {
                task: engine.score(history, self._datasets.by_id[how.rows], how).accuracy
                for task, how in found.items()
            }
            for history in (whole, compressed)
        )
        return [
            ScoreChange(task, found[task].split, before[task], after[task])
            if task in found
            else ScoreChange(task)
            for task in self.past.learned
        ]

    @cached_property
    def _usual(self) -> StatisticsSettings:
        own = self._run.settings.stage(1).statistics
        return StatisticsSettings(
            self._model.targets(own.target_modules), own.rows, own.rank, own.damping
        )

    @cached_property
    def _datasets(self) -> Datasets:
        folder = Path(self.inputs["general"]) if "general" in self.inputs else None
        return Datasets(NoTasks(), General(folder if folder and folder.is_dir() else None))

    @cached_property
    def _protection(self) -> Protection:
        origin = Origin(self._run.id, self.past)
        return Protection(origin, self._store, self._datasets, self._model)

    def _read(self, kind: StatisticsSettings) -> Statistics:
        states = []
        for one in self.past.protected:
            content = self._store.statistics(one.holder, self.past.checksum_at(one), kind)
            assert content is not None
            states.append(safetensors.torch.load(content))
        return Statistics(kind, states)
