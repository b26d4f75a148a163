"""Work out a run's stages and evaluations. Every id is known, and all input checked, up front."""

import logging
import threading
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from olora_ray.data.tasks import Task
from olora_ray.domain import ids
from olora_ray.domain.evaluation import EXACT, Evaluation, Metric
from olora_ray.domain.examples import Split
from olora_ray.domain.ids import checksum_of
from olora_ray.domain.stage import Stage
from olora_ray.methods import method_class
from olora_ray.plugins.registry import CONSTRAINTS, METRICS
from olora_ray.plugins.specs import Component
from olora_ray.runs import fit, recipe
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.datasets import Datasets, Part
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import Precision, StageSettings
from olora_ray.store.files import Files
from olora_ray.store.models import keep_adapter, template_name, upload
from olora_ray.store.stages import INITIAL, StageStore, weights_name
from olora_ray.utils.errors import InputError

if TYPE_CHECKING:
    from olora_ray.runs.models import ModelInfo

ALL_TASKS = "all tasks"

log = logging.getLogger(__name__)


class Hardware(Protocol):
    """What the planner asks of a back end, and only for `precision=auto`."""

    @property
    def has_fast_bf16(self) -> bool: ...


class Planner:
    """Plans the runs of one study. `strategy` is the one that it searches with, if any."""

    def __init__(
        self,
        study: str,
        files: Files,
        datasets: Datasets,
        hardware: Hardware,
        init_adapter: Path | None = None,
        strategy: Component | None = None,
    ) -> None:
        self._strategy = strategy
        self.study, self.files, self.datasets = study, files, datasets
        self.model = datasets.model
        self.shapes = cache(lambda model, targets: self.model(model).shapes(targets))
        self._described_targets = cache(lambda model, of: self.model(model).describe_targets(of))
        self._hardware, self._init_adapter = hardware, init_adapter
        self._initial = cache(self._read_adapter)
        self._cached_plan = lru_cache(maxsize=1024)(self._plan)
        self._supplied: set[object] = set()
        self._warned_of_rank = False
        self._warn = cache(partial(log.warning, "warning: %s"))
        self._say = cache(log.info)
        self._lock = threading.RLock()  # The searches of several orders share a planner.

    def plan(self, run: Run) -> PlannedRun:
        """Work out a run, or raise `InputError` if its data, model or settings do not fit."""
        with self._lock:
            return self._cached_plan(run)

    def components(self, run: Run) -> list[Component]:
        return components_of(run, self.datasets, self._strategy)

    def supply(self, run: Run) -> None:
        """Put into the store what workers cannot fetch themselves."""
        key = run.settings.model, run.settings.target_modules
        with self._lock:
            for model in (self.model(run.settings.model), *self.helpers(run.settings).values()):
                if model.folder and model.revision not in self._supplied:
                    upload(self.files, model.folder, model.revision)
                    self._supplied.add(model.revision)
            model = self.model(run.settings.model)
            if model.folder and run.settings.chat_template:
                name = template_name(model.revision, model.chat_frame)
                if name not in self._supplied:
                    self.files.write(name, model.tokenizer.get_chat_template().encode())
                    self._supplied.add(name)
            if key in self._supplied:
                return
            weights, checksum = self._initial(*key)
            if weights and StageStore(self.files).weights(INITIAL, checksum) is None:
                self.files.write(weights_name(INITIAL, checksum), weights)
            if self._init_adapter:
                keep_adapter(self.files, self._init_adapter, checksum)
            self._supplied.add(key)

    def helpers(self, settings: Settings) -> dict[str, "ModelInfo"]:
        """Return the further models that the method runs, by the setting that names each."""
        return {
            name: self.model(getattr(settings, name), name, name == "extractor")
            for name in settings.helpers
        }

    def _helper_revisions(self, settings: Settings) -> list[str]:
        """Name the helpers. An extractor once wrote on past all but its first end token."""
        helpers = self.helpers(settings)
        ends = helpers["extractor"].end_tokens[1:] if "extractor" in helpers else ()
        return [*(helper.revision for helper in helpers.values()), *map(str, ends)]

    def _plan(self, run: Run) -> PlannedRun:
        settings = run.settings
        prelude, watched = self._side_tasks(run)
        wanted: list[tuple[str, Part]] = [(task, "watched") for task in watched]
        wanted += [(task, "prelude") for task in prelude]
        parts: tuple[Part, ...] = ("train", *run.splits)
        wanted += [(task, part) for task in run.order.tasks for part in parts]
        for task, part in wanted:  # Bad data is refused before the seconds that torch takes.
            self.datasets.rows(task, part, settings)
        model = self.model(settings.model)
        self._check_fit(settings, model)
        initial = self._initial(settings.model, settings.target_modules)[1]
        precision = self._precision(settings)
        family = settings.method_spec.stages_of or settings.method
        helpers = {name: info.base() for name, info in self.helpers(settings).items()}
        root = ids.root_id(
            model_revision=model.revision,
            precision=precision,
            method=family,
            method_version=method_class(family).version,
            adapter_checksum=initial,
            helper_revisions=self._helper_revisions(settings),
            plugin_tag=settings.method_spec.tag,
        )
        stages, acts = self._stages(run, prelude, root, after_adapter=bool(initial))
        plugins = (c.plugin for c in self.components(run) if c.plugin and c is not self._strategy)
        last, last_id = (stages[-1].position, stages[-1].id) if stages else (0, root)
        evaluations = tuple(self._evaluations(run, p, watched) for p in range(last + 1))
        scored = [evaluation.id for at_position in evaluations for evaluation in at_position]
        run_id = ids.run_id(
            study=self.study,
            role=run.role,
            label=run.label_in_id or run.label,
            order=run.order.name,
            until=run.until,
            twin_id=run.twin_id,
            last_stage_id=last_id,
            evaluation_ids=scored,
        )
        base = replace(
            model.base(precision),
            method=settings.method,
            encoder=helpers.get("encoder"),
            extractor=helpers.get("extractor"),
        )
        return PlannedRun(
            run_id=run_id,
            results=self.files.location,
            base=base,
            root=root,
            initial=initial,
            stages=stages,
            evaluations=evaluations,
            execution=settings.execution(),
            drift=settings.drift,
            forecast=self._stage_settings(settings, 1).statistics if settings.forecast else None,
            plugins=tuple(dict.fromkeys(plugins)),
            lambda1_acts=acts,
        )

    def _stages(
        self, run: Run, prelude: list[str], parent: str, *, after_adapter: bool
    ) -> tuple[tuple[Stage, ...], tuple[bool, ...]]:
        """Return the run's stages, and for each whether λ1 acts on it."""
        settings, model = run.settings, self.model(run.settings.model)
        steps = [
            (position, task, self.datasets.id_of(task, "train", settings, model))
            for position, task in enumerate(run.order.tasks[: run.until], start=1)
        ]
        if settings.method_spec.all_at_once:
            steps = [(len(steps), ALL_TASKS, self.datasets.pooled(rows for *_, rows in steps))]
        steps[:0] = [(0, t, self.datasets.id_of(t, "prelude", settings, model)) for t in prelude]
        stages, acts, method = [], [], method_class(settings.method)
        examples = [self.datasets.by_id[rows] for *_, rows in steps]
        # The user's adapter counts as an earlier task, so λ1 acts from the first one on.
        for count, (position, task, rows) in enumerate(steps, start=1 + after_adapter):
            own = self._stage_settings(settings, position or 1)
            probe = method.in_effect(replace(own, lambda1=1.0), count)
            acts.append("lambda1" not in settings.unused and probe.lambda1 > 0)
            *earlier, new = examples[: count - after_adapter]
            own = recipe.in_effect(method, method.in_effect(own, count), len(new))
            stage_id = ids.stage_id(
                parent_id=parent,
                task=task,
                rows_id=rows,
                seed=run.seed,
                settings=own,
                plugin_tag=CONSTRAINTS[own.constraint].tag,
            )
            stage = Stage(stage_id, parent, position, task, run.seed, rows, own)
            stages.append(replace(stage, tokens=recipe.trained_tokens(method, stage, new, earlier)))
            parent = stage_id
        return tuple(stages), tuple(acts)

    def _stage_settings(self, settings: Settings, position: int) -> StageSettings:
        own = settings.stage(position)
        if "target_modules" in settings.unused:
            return own
        return replace(own, target_modules=self.model(settings.model).targets(own.target_modules))

    def _evaluations(self, run: Run, position: int, watched: list[str]) -> tuple[Evaluation, ...]:
        settings, model = run.settings, self.model(run.settings.model)
        is_end = position in (0, len(run.order))
        if settings.method_spec.all_at_once and not is_end:
            return ()
        tasks = scored_tasks(run, position)
        wanted = [(task, split) for split in run.splits for task in tasks]
        wanted += [(task, "watched") for task in watched if is_end]
        return tuple(evaluation_of(*one, settings, self.datasets, model) for one in wanted)

    def _side_tasks(self, run: Run) -> tuple[list[str], list[str]]:
        """Return the prelude as a list of none or one, and the watched tasks."""
        settings, find = run.settings, self.datasets.find
        prelude = [find(settings.prelude, "prelude")] if settings.prelude else []
        watched = list(dict.fromkeys(find(name, "watch") for name in settings.watch))
        if prelude and prelude[0] in run.order.tasks:
            raise InputError(
                f"prelude: {prelude[0]} is also in {run.order}; each task may come once."
            )
        for task in watched:
            if task in (*prelude, *run.order.tasks):
                raise InputError(f"watch: {task} is trained on, so it cannot be only watched.")
            if not self.datasets.task(task).options:
                raise InputError(f"watch: {task} has free-text answers, and no options to rank.")
        return prelude, watched

    def _precision(self, settings: Settings) -> Precision:
        asked: Precision | Literal["auto"] = settings.precision
        if asked != "auto":
            return asked
        return "bf16" if not settings.trains_all and self._hardware.has_fast_bf16 else "fp32"

    def _check_fit(self, settings: Settings, model: "ModelInfo") -> None:
        fit.check_model(settings, model)
        if self._init_adapter:
            fit.check_takes_adapter(settings)
        if self._init_adapter and settings.keeps_statistics:
            self._warn(
                "--init-adapter comes with no rows to measure, so statistics protect only the "
                "tasks after it."
            )
        if warning := fit.lost_sharding(settings):
            self._warn(warning)
        if "target_modules" in settings.unused:
            return
        width = min(map(min, self.shapes(settings.model, settings.target_modules)))
        if line := self._described_targets(settings.model, settings.target_modules):
            self._say("%s", line)
        is_crowded = "constraint" not in settings.unused and sum(settings.rank) > width
        if is_crowded and not self._warned_of_rank:
            self._warned_of_rank = True
            self._warn(
                f"the ranks of a run add up to {sum(settings.rank)}, but the narrowest adapted "
                f"layer is {width} wide, so its last adapters cannot be orthogonal to the first."
            )

    def _read_adapter(self, model: str, targets: tuple[str, ...]) -> tuple[bytes, str]:
        if self._init_adapter is None:
            return b"", ""
        import safetensors.torch

        from olora_ray.runs.adapter_import import read_adapter

        info = self.model(model)
        base_weights = info.checkpoint.read_alike
        state = read_adapter(self._init_adapter, info.skeleton, info.targets(targets), base_weights)
        weights = safetensors.torch.save(state)
        return weights, checksum_of(weights)


def evaluation_of(
    task: str, split: Split, settings: Settings, datasets: Datasets, model: "ModelInfo"
) -> Evaluation:
    rows = datasets.id_of(task, split, settings, model)
    how = Evaluation(task, split, rows, settings.scoring, settings.max_target_tokens)
    if settings.shows_rows and model.is_decoder_only:  # In revision 0 they had no end tokens.
        how = replace(how, revision=1)
    metric = metric_of(datasets.task(task), settings)
    if len(model.end_tokens) > 1 and split != "watched":  # Only the first once ended an answer.
        how = replace(how, revision=how.revision + 2)
    if split == "watched":
        return replace(how, scoring="likeliest", metric=Metric(unicode=metric.unicode))
    return replace(how, scoring=how.scoring if metric.name == EXACT else "generate", metric=metric)


def metric_of(task: Task, settings: Settings) -> Metric:
    spec = METRICS[task.metric]
    own = tuple((key, getattr(settings, key)) for key in spec.settings)
    return Metric(task.metric, spec.tag, own, task.unicode)


def components_of(run: Run, datasets: Datasets, strategy: Component | None) -> list[Component]:
    """List a run's method, constraints and metrics, and the strategy that asked for it."""
    metrics = dict.fromkeys(datasets.task(task).metric for task in run.order.tasks)
    others = [*(METRICS[name] for name in metrics), strategy]
    return [*run.settings.components, *filter(None, others)]


def scored_tasks(run: Run, position: int) -> tuple[str, ...]:
    """Return the tasks that are scored after `position`."""
    tasks, matrix, last = run.order.tasks, run.settings.matrix, run.until or len(run.order)
    if matrix == "transfer":
        return tasks[: position + 1] if position else tasks
    if matrix == "diagonal" and 0 < position < last:
        return (tasks[position - 1],)
    return tasks[:position]
