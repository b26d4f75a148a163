"""`evaluate`: score a stored run on any tasks, and add that to the `scores` table."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.derived_names import expanded
from olora_ray.data.sources import BUILT_IN_SOURCES, Source, open_source
from olora_ray.domain import marks
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.labels import EVALUATED
from olora_ray.domain.stage import Stage
from olora_ray.execution.layout import Demand
from olora_ray.execution.opening import open_backend
from olora_ray.plugins.registry import METRICS
from olora_ray.runs import data_ids
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.evaluations import evaluation_of
from olora_ray.runs.limits import LIMITS, fitted_to_rows
from olora_ray.runs.recording import score_row
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import EXECUTION, PromptSettings, StageSettings
from olora_ray.store import migrations, tables
from olora_ray.store.stages import Job, StageStore
from olora_ray.store.studies import read_study
from olora_ray.studies.arguments import EvaluateArguments
from olora_ray.studies.inputs import check_fixed_settings
from olora_ray.studies.keywords import listed
from olora_ray.studies.lookup import TrainedRun, chosen_run
from olora_ray.studies.places import Places
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.utils.errors import InputError, StudyError, choose

_READING = ("test_rows", "validation_rows", "scoring", *PromptSettings.__dataclass_fields__)

log = logging.getLogger(__name__)


@with_plugins
def evaluate(arguments: EvaluateArguments) -> pd.DataFrame:
    """Score a run's model on the given tasks, and return the new rows of `scores`."""
    run = chosen_run(arguments)
    settings = _settings(arguments, run)
    given = arguments.tasks.split(",") if isinstance(arguments.tasks, str) else arguments.tasks
    names = [member for name in given if name.strip() for member in expanded(name.strip())]
    source = WithDerivedTasks(_source(arguments, run, names))
    tasks = listed([source.find(name, "--tasks") for name in names])
    if not tasks:
        raise InputError("--tasks names no task.")
    datasets = Datasets(source)
    evaluations = _evaluations(run, tasks, datasets, settings, given=arguments.settings)
    datasets.describe()
    job = _job(run, evaluations, settings)
    with open_backend(local=arguments.local) as backend:
        check_fixed_settings(arguments.settings, backend)
        result = StageStore(run.files).result(job)
        if result is None:
            _check_weights(run, tasks, job)
            backend.check_store(run.files)
            result = backend.do_job(job, datasets.by_id, backend.layout(Demand(arguments.workers)))
    if result.record.error or result.lost_weights:
        raise StudyError(f"run {run.id} was not scored: {result.record.error or 'weights lost'}")
    rows = [
        score_row(run.id, run.position, job.stage_id, evaluation, answers)
        | {"split": EVALUATED, "most_common": datasets.most_common(evaluation)}
        for evaluation, answers in result.answers.items()
    ]
    for row in rows:
        part = f"{run.id}-{run.position}-{row['eval_id']}"
        tables.write_part(run.files, "scores", part, tables.from_rows("scores", [row]))
    mark = marks.mark_of([source.name], [run.row["model"]])
    return pd.DataFrame(rows).assign(generated=mark == marks.GENERATED, mark=mark)


def _check_weights(run: TrainedRun, tasks: list[str], job: Job) -> None:
    """Raise an error that names any missing part of the run's model, before a worker starts."""
    for task in tasks if run.method_spec.needs_task_id else [None]:
        run.weights(task)
    # Without its record, a worker would set out to train the stage.
    record = StageStore(run.files).record(job.stage_id, job.parent_checksum)
    if record is None or record.checksum != run.stages[-1]["checksum"]:
        raise run.lost(f"stages/{job.stage_id}/record.json")


def _source(arguments: EvaluateArguments, run: TrainedRun, names: list[str]) -> Source:
    """Open the tasks of `--data`, or else a folder that still holds the run's rows of them."""
    if arguments.data is not None:
        source = _folder(arguments.data, run)
        if others := _changed_tasks(run, source, names):
            log.warning(
                "warning: %s has other rows of %s than the run had, so the scores are of those.",
                *(arguments.data, ", ".join(others)),
            )
        return source
    if run.row["data_source"] in BUILT_IN_SOURCES:
        return BUILT_IN_SOURCES[run.row["data_source"]]()
    problem = "read its tasks from a folder. Say where they are with --data."
    for folder in reversed(Places.of_study(read_study(run.files, run.row["study"]) or {}).data):
        if Path(folder).is_dir():
            if not (others := _changed_tasks(run, source := _folder(folder, run), names)):
                return source
            problem = (
                f"had other rows or another prompt of {', '.join(others)} than {folder} has now.\n"
                f"Give --data a folder with the run's own, or --data {folder} to score on these."
            )
    raise InputError(f"run {run.id} {problem}")


def _changed_tasks(run: TrainedRun, source: Source, names: list[str]) -> list[str]:
    """List those of the named tasks that the run has read, and that a folder has otherwise."""
    datasets = Datasets(WithDerivedTasks(source))
    asked = set(map(str.casefold, names))
    own = [task for task in run.row["tasks"] if task.casefold() in asked]
    if run.row.get("data_ids"):
        return data_ids.changed_tasks(run.row, datasets, own)
    # All that an earlier format knows is the tokens that each stage trained on.
    trained = {s["task"]: s["rows_id"] for s in run.stages if s["task"] in own and s.get("rows_id")}
    if not trained:
        return []
    from olora_ray.trained.loading import model_info

    model = model_info(run)
    return [
        task
        for task, rows_id in trained.items()
        if datasets.examples(task, "train", run.settings, model).id != rows_id
    ]


def _folder(folder: str | Path, run: TrainedRun) -> Source:
    """Open a folder of tasks. An early run's own tasks are read by the defaults of its time."""
    source = open_source(folder)
    if source.name == run.row["data_source"] and migrations.has_early_task_defaults(run.row):
        return open_source(folder, trained=run.tasks)
    return source


def _settings(arguments: EvaluateArguments, run: TrainedRun) -> Settings:
    """Return the run's settings for reading and scoring rows, with the changes of `--set`."""
    brought = [name for spec in METRICS.values() for name in spec.settings]
    allowed = [*_READING, *EXECUTION, *brought]
    changes = {choose(k, allowed, "setting", "--set"): v for k, v in arguments.settings.items()}
    own = {
        name: run.row[name] for name in (*allowed, "train_rows") if run.row.get(name) is not None
    }
    return Settings().updated(own, f"run {run.id}").updated(changes, "--set")


def _evaluations(
    run: TrainedRun,
    tasks: list[str],
    datasets: Datasets,
    settings: Settings,
    given: Collection[str],
) -> tuple[Evaluation, ...]:
    splits: dict[str, Any] = {
        task: "test" if datasets.source.has_test(task) else "validation" for task in tasks
    }
    for task, split in splits.items():  # Bad data is refused before the slow import of torch.
        datasets.rows(task, split, settings)
        if split == "validation":
            log.info("%s has no test rows, so it is scored on validation.", task)
    from olora_ray.trained.loading import model_info

    model = model_info(run)

    def settings_for(task: str) -> Settings:
        """Let the limits follow an own task's rows, unless the run itself cut some of them."""
        if not datasets.is_own(task) or (task in run.tasks and not run.read_whole_rows(task)):
            return settings
        lengths = datasets.examples(task, splits[task], settings, model).lengths
        limits = {name: getattr(settings, name) for name in LIMITS}
        start = run.settings.model_copy(update=limits)
        fitted = fitted_to_rows(start, [lengths], model, list(map(str.casefold, given)))
        return settings.model_copy(update={name: getattr(fitted, name) for name in LIMITS})

    return tuple(evaluation_of(t, splits[t], settings_for(t), datasets, model) for t in tasks)


def _job(run: TrainedRun, evaluations: tuple[Evaluation, ...], settings: Settings) -> Job:
    """Make a job that only scores, so that its stages need no more than their ids and tasks."""
    links = run.path
    stages = tuple(
        Stage(link.stage_id, "", 0, str(link.task), seed=0, rows="", settings=StageSettings())
        for link in links
    )
    used = [run.method_spec, *(METRICS[evaluation.metric.name] for evaluation in evaluations)]
    return Job(
        run.files.location,
        run.id,
        run.base,
        root="",
        stages=stages,
        lineage=tuple(link.checksum for link in links[:-1]),
        evaluations=evaluations,
        execution=settings.execution(),
        before=run.past.links,
        root_checksum=run.past.checksum,
        plugins=tuple(dict.fromkeys(spec.plugin for spec in used if spec.plugin)),
    )
