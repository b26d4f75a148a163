"""Work out a run's stages and evaluations. Every id is known, and all input checked, up front."""

import logging
import threading
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from olora_ray.domain import ids
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.ids import checksum_of
from olora_ray.domain.past import INITIAL, Past
from olora_ray.domain.stage import Stage
from olora_ray.methods import method_class
from olora_ray.plugins.registry import CONSTRAINTS, METRICS
from olora_ray.plugins.specs import Component
from olora_ray.runs import fit, recipe
from olora_ray.runs.cursor import PlannedRun
from olora_ray.runs.datasets import Datasets, Part
from olora_ray.runs.evaluations import evaluation_of, scored_tasks, scores_earlier_tasks
from olora_ray.runs.origin import Origin
from olora_ray.runs.protection import Protection, statistics_needed
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import Precision, StageSettings
from olora_ray.store.files import Files
from olora_ray.store.models import keep_adapter, template_name, upload
from olora_ray.store.stages import StageStore, weights_name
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
    """Plans the runs of one study.

    `strategy` is the one that it searches with, and `origin` the run that it goes on from, if any.
    """

    def __init__(
        self,
        study: str,
        files: Files,
        datasets: Datasets,
        hardware: Hardware,
        init_adapter: Path | None = None,
        strategy: Component | None = None,
        origin: Origin | None = None,
    ) -> None:
        self._strategy = strategy
        self.study, self.files, self.datasets = study, files, datasets
        self.model = datasets.model
        self.shapes = cache(lambda model, targets: self.model(model).shapes(targets))
        self._described_targets = cache(lambda model, of: self.model(model).describe_targets(of))
        self._hardware, self._init_adapter = hardware, init_adapter
        self._origin = origin
        self._protection = cache(self._protection_under)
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
            return self._cached_plan(run, is_draft=False)

    def draft(self, run: Run) -> PlannedRun:
        """Plan a run only to check it, and take `precision=auto` for fp32.

        `plan` asks the hardware instead, for which a cluster may have to start a node.
        """
        with self._lock:
            return self._cached_plan(run, is_draft=run.settings.precision == "auto")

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
            if self._origin:
                self._origin.supply(StageStore(self.files))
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

    def _plan(self, run: Run, *, is_draft: bool) -> PlannedRun:
        settings = run.settings
        if self._origin:
            self._origin.check_settings(settings, run.order)
        wanted = self._side_parts(run)
        prelude, protect, watched = (
            [task for task, part in wanted if part == kind]
            for kind in ("prelude", "protected", "watched")
        )
        parts: tuple[Part, ...] = ("train", *run.splits)
        wanted += [(task, part) for task in run.order.tasks for part in parts]
        for task, part in wanted:  # Bad data is refused before the seconds that torch takes.
            self.datasets.rows(task, part, settings)
        model = self.model(settings.model)
        self._check_fit(settings, model)
        initial = self._initial(settings.model, settings.target_modules)[1]
        precision: Precision = "fp32" if is_draft else self._precision(settings)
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
        past = self._origin.past_in(precision) if self._origin else Past.untrained(root, initial)
        protection = self._protection(settings.model)
        own = [self._stage_settings(settings, p) for p in range(1, len(run.order) + 1)]
        needed = statistics_needed(settings, own)
        past, unusual = protection.of(past, settings, needed, protect)
        stages, acts = self._stages(run, prelude, own, past, unusual)
        last, last_id = (stages[-1].position, stages[-1].id) if stages else (0, past.root)
        earlier = [e for split in run.splits for e in protection.rows.evaluations(split, settings)]
        evaluations = tuple(self._evaluations(run, p, watched, earlier) for p in range(last + 1))
        components = [*self.components(run), *(METRICS[e.metric.name] for e in earlier)]
        plugins = (c.plugin for c in components if c.plugin and c is not self._strategy)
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
            past=past,
            initial=initial,
            stages=stages,
            evaluations=evaluations,
            execution=settings.execution(),
            drift=settings.drift,
            forecast=own[0].statistics if settings.forecast else None,
            keeps=needed[-1] if needed and run.until is None else None,
            foresight=protection.foresight(past, settings, own[0].statistics, earlier, run.splits),
            plugins=tuple(dict.fromkeys(plugins)),
            lambda1_acts=acts,
        )

    def _stages(
        self,
        run: Run,
        prelude: list[str],
        by_position: list[StageSettings],
        past: Past,
        unusual: tuple[str, ...],
    ) -> tuple[tuple[Stage, ...], tuple[bool, ...]]:
        """Return the run's stages, and for each whether λ1 acts on it.

        Args:
            unusual: what the id of a stage that reads statistics must say of those.
        """
        settings, model, parent = run.settings, self.model(run.settings.model), past.root
        steps = [
            (position, task, self.datasets.id_of(task, "train", settings, model))
            for position, task in enumerate(run.order.tasks[: run.until], start=1)
        ]
        if settings.method_spec.all_at_once:
            steps = [(len(steps), ALL_TASKS, self.datasets.pooled(rows for *_, rows in steps))]
        steps[:0] = [(0, t, self.datasets.id_of(t, "prelude", settings, model)) for t in prelude]
        stages, acts, method = [], [], method_class(settings.method)
        examples = [self.datasets.by_id[rows] for *_, rows in steps]

        def in_effect(own: StageSettings, index: int) -> StageSettings:
            """An adapter counts as an earlier task, and so does a protected one for statistics."""
            is_protecting = bool(past.protected) and method.needs_statistics(
                method.in_effect(own, 2)
            )
            return method.in_effect(own, max(past.stage_count + index, 1 + is_protecting))

        for index, (position, task, rows) in enumerate(steps, start=1):
            own = by_position[max(position, 1) - 1]
            probe = in_effect(replace(own, lambda1=1.0), index)
            acts.append("lambda1" not in settings.unused and probe.lambda1 > 0)
            *earlier, new = examples[:index]
            own = recipe.in_effect(method, in_effect(own, index), len(new))
            stage_id = ids.stage_id(
                parent_id=parent,
                task=task,
                rows_id=rows,
                seed=run.seed,
                settings=own,
                plugin_tag=CONSTRAINTS[own.constraint].tag,
                protection=unusual if method.needs_statistics(own) else (),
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

    def _protection_under(self, model: str) -> Protection:
        store = StageStore(self.files)
        return Protection(self._origin, store, self.datasets, self.model(model))

    def _evaluations(
        self, run: Run, position: int, watched: list[str], earlier: list[Evaluation]
    ) -> tuple[Evaluation, ...]:
        settings, model = run.settings, self.model(run.settings.model)
        is_end = position in (0, len(run.order))
        if settings.method_spec.all_at_once and not is_end:
            return ()
        tasks = scored_tasks(run, position)
        wanted = [(task, split) for split in run.splits for task in tasks]
        wanted += [(task, "watched") for task in watched if is_end]
        own = (evaluation_of(*one, settings, self.datasets, model) for one in wanted)
        return *(earlier if scores_earlier_tasks(run, position) else ()), *own

    def _side_parts(self, run: Run) -> list[tuple[str, Part]]:
        """List the prelude, and the protected and the watched tasks. Refuse any that is learned."""
        found = self.datasets.side_parts(run.settings)
        learned = {*run.order.tasks, *(task for task, part in found if part == "prelude")}
        for task, part in found:
            if part == "prelude" and task in run.order.tasks:
                raise InputError(
                    f"prelude: {task} is also in {run.order}; each task may come once."
                )
            if part == "protected" and task in learned:
                raise InputError(f"protect: {task} is trained on, which protects it anyway.")
            if part == "watched" and task in learned:
                raise InputError(f"watch: {task} is trained on, so it cannot be only watched.")
            if part == "watched" and not self.datasets.task(task).options:
                raise InputError(f"watch: {task} has free-text answers, and no options to rank.")
        return found

    def _precision(self, settings: Settings) -> Precision:
        asked: Precision | Literal["auto"] = settings.precision
        if asked != "auto":
            return asked
        return "bf16" if not settings.trains_all and self._hardware.has_fast_bf16 else "fp32"

    def _check_fit(self, settings: Settings, model: "ModelInfo") -> None:
        fit.check_model(settings, model, self._origin.past.stage_count if self._origin else 0)
        if self._origin:
            self._origin.check_models(settings, {"model": model, **self.helpers(settings)})
        if self._init_adapter:
            fit.check_takes_adapter(settings)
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


def components_of(run: Run, datasets: Datasets, strategy: Component | None) -> list[Component]:
    """List a run's method, constraints and metrics, and the strategy that asked for it."""
    metrics = dict.fromkeys(datasets.task(task).metric for task in run.order.tasks)
    others = [*(METRICS[name] for name in metrics), strategy]
    return [*run.settings.components, *filter(None, others)]
