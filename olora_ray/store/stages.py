"""Stages and their scores: `stages/<id>/record.json`, weights named by checksum, and answers.

Training the same stage twice can give different bytes, for instance on another number of workers.
So a record holds the checksum of its parent's weights, and answers hold that of their stage's.
Anything that came from other bytes counts as missing, so the two trainings never mix.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from olora_ray.domain.evaluation import EXACT, Answers, Diagnostic, Evaluation
from olora_ray.domain.ids import checksum_of, statistics_id
from olora_ray.domain.past import Foresight, Link, Protected
from olora_ray.domain.stage import ModelSpec, Stage
from olora_ray.domain.steps import LOGGED
from olora_ray.plugins.source import PluginSource
from olora_ray.settings.declarations import Execution, StatisticsSettings
from olora_ray.store import migrations, tables
from olora_ray.store.files import Files


@dataclass(frozen=True)
class Job:
    """A request for one stage and some of its scores."""

    results: str
    """The location of the store."""
    run_id: str
    base: ModelSpec
    root: str
    """The id of the model before the run's first stage."""
    stages: tuple[Stage, ...]
    """The stages from the prelude or first task to the wanted one.

    Empty for the model before them. Their positions count the tasks of earlier runs too.
    """
    lineage: tuple[str, ...]
    """The checksums of all of `stages` but the last."""
    evaluations: tuple[Evaluation, ...]
    execution: Execution
    before: tuple[Link, ...] = ()
    """The links that come before the first stage: a user's own adapter, and earlier runs."""
    root_checksum: str = ""
    protected: tuple[Protected, ...] = ()
    """The tasks whose statistics a stage reads, besides those of `stages`."""
    keeps: StatisticsSettings | None = None
    """The statistics to measure now for all tasks, since a later run may not have their rows."""
    foresight: Foresight | None = None
    is_last: bool = True
    """Whether the run ends with this job."""
    runs_in_turn: int = 1
    """How many runs go through their stages in step, so that a worker had best hold all of them."""
    drift: tuple[Evaluation, ...] = ()
    """The rows on which to measure how far the stage moved the hidden states."""
    forecast: StatisticsSettings | None = None
    """The statistics with which to forecast how much the stage forgets. None asks for none."""
    plugins: tuple[PluginSource, ...] = ()
    """The plug-ins that a worker has to load first."""

    @property
    def stage_id(self) -> str:
        return self.stages[-1].id if self.stages else self.root

    @property
    def parent_checksum(self) -> str:
        return self.lineage[-1] if self.lineage else self.root_checksum

    @property
    def root_record(self) -> "Record":
        """The record that stands for the model before the run's first stage."""
        return Record(checksum=self.root_checksum)


@dataclass(frozen=True)
class Record:
    """What is known of a trained stage. It is written last, and makes the stage visible.

    A stored record that lacks a field counts as damaged. So a new field needs a migration.
    """

    checksum: str = ""
    parent_checksum: str = ""
    trained_for: str = ""
    """The id of the first run that asked for the stage."""
    train_seconds: float = 0.0
    overlap: float | None = None
    update_norm: float | None = None
    error: str | None = None
    """Why the stage has no weights. Only divergence is stored, since only it would recur."""
    recipe: dict[str, Any] = field(default_factory=dict)
    """All that the stage was trained from, and under `bytes` the size of its weights."""
    facts: dict[str, int] = field(default_factory=dict)
    """Counts that the method reports, which become further columns of `stages`."""
    trained_with: dict[str, Any] = field(default_factory=dict)
    """The hardware, its settings and the libraries, by column. Empty where they are unknown."""


@dataclass(frozen=True)
class StageResult:
    """What a job yields: the stage's record, and its answers."""

    record: Record
    answers: dict[Evaluation, Answers] = field(default_factory=dict)
    eval_seconds: float = 0.0
    lost_weights: bool = False
    """Whether earlier weights are missing or damaged, so that the run must start again."""
    forecast: float | None = None
    foreseen: dict[str, float] = field(default_factory=dict)
    """For the tasks of the job's `foresight`: how far the run has moved each, in nats a row."""
    traceback: str = ""
    """The worker's traceback, if the job raised an exception."""


class StageStore:
    """Reads and writes the stages of one store."""

    def __init__(self, files: Files) -> None:
        self.files = files

    def result(self, job: Job) -> StageResult | None:
        """Return a job's result if all of it is stored, and otherwise None."""
        record = self.record(job.stage_id, job.parent_checksum) if job.stages else job.root_record
        if record is None:
            return None
        if record.error:
            return StageResult(record)
        if not all(
            self.has_drift(job.stage_id, record.checksum, evaluation) for evaluation in job.drift
        ):
            return None
        forecast = None
        if job.forecast:
            forecast = self.forecast(job.stage_id, record.checksum, job.forecast)
            if forecast is None:
                return None
        if job.keeps and not self._statistics_file(job.stage_id, record.checksum, job.keeps):
            return None
        foreseen = job.foresight and self.foreseen(job.stage_id, record.checksum, job.foresight)
        if job.foresight and not foreseen:
            return None
        answers, seconds = {}, 0.0
        for evaluation in job.evaluations:
            found = self.answers(job.stage_id, record.checksum, evaluation)
            if found is None:
                return None
            answers[evaluation] = found[0]
            seconds += found[1]
        return StageResult(record, answers, seconds, forecast=forecast, foreseen=foreseen or {})

    def has(self, stage_id: str) -> bool:
        """Say whether a stage has a record, without checking that it is whole."""
        return self.files.exists(_record_name(stage_id))

    def record(self, stage_id: str, parent_checksum: str) -> Record | None:
        """Return a stage's record, unless it is missing, damaged or built on other weights."""
        if (found := self.files.read_versioned(_record_name(stage_id))) is None:
            return None
        content = migrations.upgraded("stage", *found)
        if content.keys() != {field.name for field in fields(Record)}:
            return None
        if tables.is_damaged(self.files, "steps", stage_id):  # Only training can write it again.
            return None
        return Record(**content) if content["parent_checksum"] == parent_checksum else None

    def save(
        self,
        stage_id: str,
        record: Record,
        weights: bytes,
        steps: NDArray[Any],
        scalars: Mapping[str, NDArray[Any]] | None = None,
    ) -> Record:
        """Store a stage, unless another writer was first. Returns the record that is stored.

        Args:
            scalars: the method's own columns of `steps`. NaN is stored as null.
        """
        if stored := self.record(stage_id, record.parent_checksum):
            return stored
        if weights:
            self.files.write(weights_name(stage_id, record.checksum), weights)
        columns = dict(zip(LOGGED, steps.T, strict=True), step=np.arange(1, len(steps) + 1))
        rows = tables.from_columns("steps", len(steps), stage_id=stage_id, **columns)
        for name, values in (scalars or {}).items():
            rows = rows.append_column(name, pa.array(values, pa.float64(), from_pandas=True))
        tables.write_part(self.files, "steps", stage_id, rows)
        self.files.write_json(_record_name(stage_id), asdict(record))
        return record

    def weights(self, stage_id: str, checksum: str) -> bytes | None:
        """Return a safetensors file, or None if it is missing or damaged."""
        content = self.files.read(weights_name(stage_id, checksum))
        return content if content and checksum_of(content) == checksum else None

    def has_weights(self, stage_id: str, checksum: str) -> bool:
        return self.files.exists(weights_name(stage_id, checksum))

    def weights_are_whole(self, stage_id: str, record: Record) -> bool:
        """Check a stage's weights. A bucket detects damage itself, so there the size is enough."""
        size = record.recipe.get("bytes")
        if self.files.is_local or size is None:
            return self.weights(stage_id, record.checksum) is not None
        return bool(self.files.size(weights_name(stage_id, record.checksum)) == size)

    def drop_weights(self, stage_id: str, checksum: str) -> None:
        self.files.delete(weights_name(stage_id, checksum))

    def forget(self, stage_id: str) -> None:
        """Make the next request train the stage again."""
        self.files.delete(_record_name(stage_id))

    def statistics(
        self, stage_id: str, checksum: str, settings: StatisticsSettings
    ) -> bytes | None:
        """Return a stage's statistics as a safetensors file, or None if missing or damaged."""
        name = self._statistics_file(stage_id, checksum, settings)
        return None if name is None else self.weights(stage_id, name)

    def _statistics_file(self, stage_id: str, checksum: str, settings: StatisticsSettings) -> Any:
        return self._measured(stage_id, checksum, f"statistics-{statistics_id(settings)}")

    def save_statistics(
        self, stage_id: str, checksum: str, settings: StatisticsSettings, content: bytes
    ) -> bytes:
        """Store statistics, unless another writer was first. Returns those that are stored."""
        if stored := self.statistics(stage_id, checksum, settings):
            return stored
        name = checksum_of(content)
        self.files.write(weights_name(stage_id, name), content)
        self._save_measured(stage_id, checksum, f"statistics-{statistics_id(settings)}", name)
        return content

    def forecast(self, stage_id: str, checksum: str, settings: StatisticsSettings) -> float | None:
        """Return the forgetting that was forecast for a stage, or None if there is none."""
        value: float | None = self._measured(
            stage_id, checksum, f"forecast-{statistics_id(settings)}"
        )
        return value

    def save_forecast(
        self, stage_id: str, checksum: str, settings: StatisticsSettings, value: float
    ) -> None:
        self._save_measured(stage_id, checksum, f"forecast-{statistics_id(settings)}", value)

    def foreseen(self, stage_id: str, checksum: str, foresight: Foresight) -> dict[str, float]:
        """Return the forecast for each task of `foresight`, or nothing if it is not stored."""
        return dict(self._measured(stage_id, checksum, f"foreseen-{foresight.id}") or {})

    def save_foreseen(
        self, stage_id: str, checksum: str, foresight: Foresight, values: dict[str, float]
    ) -> None:
        self._save_measured(stage_id, checksum, f"foreseen-{foresight.id}", values)

    def _measured(self, stage_id: str, checksum: str, name: str) -> Any:
        """Return a stored measurement of a stage, or None unless it was made on these weights."""
        note = self.files.read_json(f"stages/{stage_id}/{name}.json") or {}
        return note.get("value") if note.get("checksum") == checksum else None

    def _save_measured(self, stage_id: str, checksum: str, name: str, value: object) -> None:
        note = {"checksum": checksum, "value": value}
        self.files.write_json(f"stages/{stage_id}/{name}.json", note)

    def answers(
        self, stage_id: str, checksum: str, evaluation: Evaluation
    ) -> tuple[Answers, float] | None:
        """Return the stored answers of these weights and the seconds that they took, or None."""
        columns = ["example_id", "correct", "loss", "valid", "score"]
        found = tables.read_part(self.files, "answers", f"{stage_id}-{evaluation.id}", columns)
        if found is None or found[1].get("checksum") != checksum:
            return None
        rows, notes = found
        valid = None if rows["valid"].null_count else rows["valid"].to_numpy()
        ids, correct, loss = (rows[name].to_numpy() for name in ("example_id", "correct", "loss"))
        score = None if evaluation.metric.name == EXACT else rows["score"].to_numpy()
        return Answers(ids, correct, loss.astype(np.float32), valid, score), float(notes["seconds"])

    def save_answers(
        self, stage_id: str, checksum: str, evaluation: Evaluation, answers: Answers, seconds: float
    ) -> None:
        columns = _key_columns(stage_id, evaluation) | vars(answers) | {"score": answers.scores}
        rows = tables.from_columns("answers", len(answers.correct), **columns)
        notes = {"checksum": checksum, "seconds": repr(seconds)}
        tables.write_part(self.files, "answers", f"{stage_id}-{evaluation.id}", rows, notes)

    def has_drift(self, stage_id: str, checksum: str, evaluation: Evaluation) -> bool:
        found = tables.read_part(self.files, "drift", f"{stage_id}-{evaluation.id}")
        return found is not None and found[1].get("checksum") == checksum

    def save_drift(
        self,
        stage_id: str,
        checksum: str,
        evaluation: Evaluation,
        layers: Sequence[tuple[str, int, float]],
    ) -> None:
        """Store a (stack, layer, drift) for each layer."""
        rows = tables.from_columns(
            "drift",
            len(layers),
            **_key_columns(stage_id, evaluation),
            **dict(zip(("stack", "layer", "drift"), zip(*layers, strict=True), strict=True)),
        )
        notes = {"checksum": checksum}
        tables.write_part(self.files, "drift", f"{stage_id}-{evaluation.id}", rows, notes)

    def save_diagnostics(
        self, stage_id: str, evaluation: Evaluation, diagnostics: Sequence[Diagnostic]
    ) -> None:
        """Store rows of `internals`.

        Call it before `save_answers`, since an evaluation whose answers are stored is never
        repeated.
        """
        rows = [
            _key_columns(stage_id, evaluation) | diagnostic._asdict() for diagnostic in diagnostics
        ]
        part = f"{stage_id}-{evaluation.id}"
        tables.write_part(self.files, "internals", part, tables.from_rows("internals", rows))


def _key_columns(stage_id: str, evaluation: Evaluation) -> dict[str, str]:
    return {
        "stage_id": stage_id,
        "eval_id": evaluation.id,
        "eval_task": evaluation.task,
        "split": evaluation.split,
    }


def weights_name(stage_id: str, checksum: str) -> str:
    return f"stages/{stage_id}/{checksum}.safetensors"


def files_of(stage_id: str, evaluations: Iterable[Evaluation]) -> list[str]:
    """List the small files that are read to answer a job from the store."""
    answers = [
        tables.name_of("answers", f"{stage_id}-{evaluation.id}") for evaluation in evaluations
    ]
    return [_record_name(stage_id), tables.name_of("steps", stage_id), *answers]


def _record_name(stage_id: str) -> str:
    return f"stages/{stage_id}/record.json"
