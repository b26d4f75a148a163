"""Find the run that a user means, and what the store holds about it. It needs no torch."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from olora_ray.analysis.loading import load_from
from olora_ray.data.benchmarks import superni
from olora_ray.data.orders import Order
from olora_ray.data.prompts import Frame
from olora_ray.data.tasks import Task
from olora_ray.domain.evaluation import Metric
from olora_ray.domain.past import Link, Past
from olora_ray.domain.stage import ModelSpec
from olora_ray.methods import METHODS
from olora_ray.plugins.registry import METRICS, C, Registry
from olora_ray.plugins.specs import MethodSpec
from olora_ray.runs import task_records
from olora_ray.runs.plugin_records import source_folder
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import BUILT_IN, PromptSettings
from olora_ray.store import migrations
from olora_ray.store.files import Files, location_or_default
from olora_ray.store.models import template_name
from olora_ray.store.pasts import read_past
from olora_ray.store.stages import StageStore, weights_name
from olora_ray.store.studies import all_studies, command_of, last_active, read_status
from olora_ray.store.tables import name_of, read_part
from olora_ray.studies.arguments import RunArguments
from olora_ray.studies.best_runs import best_runs
from olora_ray.utils.errors import InputError, StudyError, choose, quote

BEST = "best"

Record = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class TrainedRun:
    """A run as it stood after one of its stages."""

    files: Files
    row: Record
    """The run's row of `runs`."""
    stages: list[Record]
    """The run's rows of `stages`, up to the chosen position."""

    @property
    def id(self) -> str:
        return str(self.row["run_id"])

    @property
    def position(self) -> int:
        return int(self.stages[-1]["position"])

    @property
    def method_spec(self) -> MethodSpec:
        return self.registered(METHODS, self.row["method"])

    @cached_property
    def past(self) -> Past:
        """What the run builds on."""
        if name := self.row.get("past_id"):
            return read_past(self.files, name)
        return Past.untrained("", self.row.get("init_adapter"))

    @property
    def own_tasks(self) -> list[str]:
        """The tasks that this run has learned up to the chosen position."""
        return list(self.row["tasks"][: self.position])

    @property
    def learned(self) -> list[str]:
        """The tasks of the runs that it goes on from, and then its own."""
        return [*self.past.learned, *self.own_tasks]

    @property
    def base(self) -> ModelSpec:
        return replace(
            self._model("model"),
            precision=self.row["precision"],
            method=self.row["method"],
            encoder=self._model("encoder") if self.row.get("encoder") else None,
            extractor=self._model("extractor") if self.row.get("extractor") else None,
        )

    @property
    def prompts(self) -> PromptSettings:
        names = PromptSettings.__dataclass_fields__
        return PromptSettings(**{name: self.row[name] for name in names if name in self.row})

    @cached_property
    def settings(self) -> Settings:
        """The run's built-in settings."""
        stored = {name: self.row[name] for name in BUILT_IN if self.row.get(name) is not None}
        stored.pop("constraint", None)  # A plug-in's need not be loaded.
        where = f"run {self.id}"
        return Settings().updated(stored, where).fitted(Order.of(self.row["tasks"]), where)

    @property
    def chat_frame(self) -> Frame | None:
        """The text that the model's chat template put around each prompt when the run trained."""
        frame = self.row.get("chat_frame")
        return (frame[0], frame[1]) if frame else None

    @property
    def chat_template(self) -> str | None:
        """The chat template that the run trained with, if its model came as a folder."""
        frame = self.chat_frame
        content = frame and self.files.read(template_name(self.base.revision, frame))
        return content.decode() if content else None

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """Every task of earlier runs and of the order, learned yet or not."""
        earlier = {t.name: Task(**t.definition) for t in self.past.tasks if t.part == "train"}
        return earlier | self._tasks_of_order()

    def _tasks_of_order(self) -> dict[str, Task]:
        if ids := self.row.get("task_ids"):
            found = {task_id: task_records.read_task(self.files, task_id) for task_id in ids}
            for task_id, task in found.items():
                if task is None:
                    raise self.lost(task_records.name_of(task_id))
            return {task.name: task for task in found.values() if task}
        known, name = migrations.tasks_of_study(self.files, self.row["study"])
        if not known.keys() >= set(self.row["tasks"]):
            raise self.lost(name)
        return {task: Task(**known[task]) for task in self.row["tasks"]}

    def read_whole_rows(self, task: str) -> bool:
        """Say whether the run is known to have cut no row of a task. Then no new row is cut."""
        counts = self.row.get("cut_rows") or ()
        if any(earlier.name == task and earlier.is_uncut for earlier in self.past.tasks):
            return True
        return (task, 0) in zip(self.row["tasks"], counts, strict=False)

    def metric(self, task: str) -> Metric:
        """Return a task's metric, with the settings that the run had for it."""
        name = self.tasks[task].metric
        spec = self.registered(METRICS, name)
        values = (self.past.run.settings if self.past.run else {}) | self.row
        own = tuple((key, values[key]) for key in spec.settings)
        return Metric(name, spec.tag, own, self.tasks[task].unicode)

    def registered(self, registry: Registry[C], name: str) -> C:
        """Return the run's method or one of its metrics. A plug-in must be loaded and unedited."""
        prefix = f"{registry.kind} {name}@"
        tag = next((t for t in self.row.get("plugins") or () if t.startswith(prefix)), "")
        if name in registry and registry[name].tag == tag:
            return registry[name]
        if not tag:
            raise InputError(f"run {self.id} used {name}, which this version does not have.")
        problem = "has been edited since" if name in registry else "is not loaded"
        raise InputError(
            f"run {self.id} used the plug-in {registry.kind} {name}, which {problem}.\n"
            f"Name its file with --plugin. A copy is in {self.files.describe(source_folder(tag))}."
        )

    @cached_property
    def scores(self) -> list[Record]:
        """The run's rows of `scores` at the chosen position."""
        scores = _rows(self.files, "scores", self.id)
        return [score for score in scores if score["position"] == self.position]

    @property
    def path(self) -> list[Link]:
        """The run's own stages, from the prelude on."""
        path = [Link(stage["stage_id"], stage["checksum"], stage["task"]) for stage in self.stages]
        if prelude := self.row.get("prelude"):
            path.insert(
                0, Link(self.row["prelude_stage_id"], self.row["prelude_checksum"], prelude)
            )
        return path

    def weights(self, task: str | None = None) -> list[bytes]:
        """Return the safetensors files that make the model, or the model for `task`."""
        path = [*self.past.links, *self.path]
        learned_at = next((n for n, link in enumerate(path) if task and link.task == task), None)
        parts = [link[:2] for link in self.method_spec.needed(path, learned_at)]
        found = []
        for part in parts:
            if (content := StageStore(self.files).weights(*part)) is None:
                if self.row.get("trainable") == "full" and self.position < self.row["positions"]:
                    raise InputError(
                        f"--position is {self.position}, but run {self.id} trained all weights, "
                        "and only its last model is kept."
                    )
                raise self.lost(weights_name(*part))
            found.append(content)
        return found

    def _model(self, column: str) -> ModelSpec:
        revision = self.row[f"{column}_revision"]
        # The store holds a copy of every model that came as a folder.
        return ModelSpec(self.row[column], revision, self.files.exists(f"models/{revision}.json"))

    def lost(self, name: str) -> StudyError:
        """Make the error for a file that the run needs and the store lacks."""
        return StudyError(
            f"{self.files.describe(name)} is missing or damaged, and run {self.id} needs it.\n"
            f"`olora-ray show {self.id}` gives the `olora-ray train` command that makes it again."
        )


def chosen_run(arguments: RunArguments) -> TrainedRun:
    """Find the run that the arguments of `export`, `predict` or `evaluate` name."""
    location = location_or_default(arguments.results)
    order = None if arguments.order is None else str(arguments.order)
    return find_run(location, arguments.run, arguments.study, order, arguments.position)


def find_run(
    location: str,
    run: str,
    study: str | None = None,
    order: str | None = None,
    position: int | None = None,
) -> TrainedRun:
    """Find a run by its id, or with "best" the winner of `study` on `order`."""
    files = Files(location)
    try:
        if run.casefold() == BEST:
            run = _winner(files, study, order)
        elif study is not None or order is not None:
            raise InputError(f"--study and --order choose among winners, so RUN must be {BEST}.")
        found = _rows(files, "runs", run.lower()) if run.isalnum() else []
    except OSError as error:
        raise InputError(f"the store {files.location} cannot be read: {error}") from None
    if not found and run.isalnum() and files.exists(name := name_of("runs", run.lower())):
        raise InputError(
            f"{files.describe(name)} is damaged.\nThe command that made the run writes it again."
        )
    if not found:
        raise InputError(
            f"{files.location} has no run {quote(run)}.\n"
            f"RUN is {BEST}, or a run_id that `olora-ray list --runs` has."
        )
    (row,) = found
    if row["role"] == "imported":
        raise InputError(f"run {run} was imported from logs, which hold no weights.")
    spec = TrainedRun(files, row, []).method_spec
    reached = row["positions"]
    if not reached:
        raise InputError(f"run {run} learned no task: {row['error']}")
    if position is None and row["status"] == "failed":
        raise InputError(
            f"run {run} failed after position {reached}: {row['error']}\n"
            f"Pass --position {reached} for the model as it stood before."
        )
    position = reached if position is None else position
    if not 1 <= position <= reached:
        raise InputError(f"--position is {position}, but run {run} has positions 1 to {reached}.")
    if spec.all_at_once and position < reached:
        raise InputError(f"--position is {position}, but run {run} learned all tasks at once.")
    stages = [s for s in _rows(files, "stages", row["run_id"]) if s["position"] <= position]
    if not stages or stages[-1]["position"] < position:
        name = files.describe(f"tables/stages/{row['run_id']}.parquet")
        raise StudyError(f"{name} is missing or damaged.\nRun study {row['study']} again.")
    return TrainedRun(files, row, stages)


def _winner(files: Files, study: str | None, order: str | None) -> str:
    study, record = study_of_best(files, study)
    winners: dict[str, str] = record.get("winners", {})
    if command_of(record) == "train":
        winners = _with_later_runs(files, study, winners)
    state = read_status(files, study, record)["state"]
    if not winners:
        raise InputError(
            f"study {study} has no winner, and its state is {state}: tune and train name one when "
            "they end.\nRun its command again, name another with --study, or give a run_id that "
            "`olora-ray list --runs` has."
        )
    wanted = [name + order.lower() for name in ("", superni.NAME)] if order else None
    fitting = [winners[name] for name in winners if wanted is None or name.lower() in wanted]
    if len(fitting) != 1:
        problem = "a winner for each order" if order is None else f"no order {quote(order)}"
        choices = "".join(f"\n  --order {name}  ({run_id})" for name, run_id in winners.items())
        raise InputError(f"study {study} has {problem}. Choose from:{choices}")
    standing = "winner" if state == "ended" else "standing winner"
    log.info("%s is run %s, the %s of study %s (%s).", BEST, fitting[0], standing, study, state)
    return fitting[0]


def _with_later_runs(files: Files, study: str, winners: dict[str, str]) -> dict[str, str]:
    """Weigh all runs of a `train` study, since a call that was interrupted has named no winner."""
    with suppress(InputError):  # None of its runs has ended.
        results = load_from(files, study)
        # A winner whose row is damaged must not give way to a worse run.
        if set(winners.values()) <= set(results.runs.run_id):
            return best_runs(results, winners.values())
    return winners


def study_of_best(files: Files, study: str | None) -> tuple[str, Record]:
    """Find the named study, or else the one of `train` or `tune` that was called last."""
    records = all_studies(files)
    if study is not None and records:
        study = study if study in records else choose(study, records, "study", "--study")
        return study, records[study]
    names = [name for name, record in records.items() if command_of(record) != "ablate"]
    if not names:
        raise InputError(
            f"{files.location} has no winner: tune and train name one when they end.\n"
            "Check --results, or give a run_id that `olora-ray list --runs` has."
        )
    latest = max(names, key=lambda name: last_active(files, name, records[name]))
    return latest, records[latest]


def _rows(files: Files, table: str, run_id: str) -> list[Record]:
    found = read_part(files, table, run_id)
    return list(found[0].to_pylist()) if found else []
