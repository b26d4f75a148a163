"""What `tune`, `train` and `ablate` all do around their work: check, size, run and wrap up."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from olora_ray.analysis.loading import load_from
from olora_ray.analysis.report import Chapter, conclusion
from olora_ray.analysis.results import MARGIN, Results
from olora_ray.data.orders import Order
from olora_ray.domain.labels import REPLACED
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Layout
from olora_ray.execution.ray.cluster import Cluster
from olora_ray.execution.runner import Runner
from olora_ray.execution.status import reporting
from olora_ray.execution.tracking.feed import TrackerFeed
from olora_ray.plugins.specs import Component
from olora_ray.runs import plugin_records, task_records
from olora_ray.runs.estimates import mean_cost
from olora_ray.runs.planner import Planner, components_of
from olora_ray.runs.recording import mark_replaced
from olora_ray.runs.run import Run
from olora_ray.search.problem import StoppedError
from olora_ray.studies import naming, plugin_checks
from olora_ray.studies.arguments import listed
from olora_ray.studies.command_line import command_line
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.study import Best, Study
from olora_ray.utils.errors import InputError

Paragraph = str | Callable[[Results], str]
"""Of a summary. One that speaks of the whole study is made from its tables, once they are whole."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Identity:
    """What makes a study that study, besides its tasks, data and plug-ins."""

    hashed: tuple[object, ...]
    """Its `repr` goes into the automatic name, so that a command resumes its own study."""
    recipes: Sequence[Mapping[str, Any]]
    """The settings, on each order. These and `facts` are what a refusal can name."""
    facts: Mapping[str, Any] = field(default_factory=dict)


class Experiment:
    """One call's work on one study."""

    def __init__(
        self,
        kind: str,
        options: RunOptions,
        cluster: Cluster,
        orders: Sequence[Order],
        identity: Identity,
        examples: Sequence[Run],
        strategy: Component | None = None,
    ) -> None:
        """
        Args:
            kind: the command, and for `ablate` a hyphen and the plan's name.
            examples: runs that between them name every plug-in that the study may use.
        """
        arguments = options.arguments
        adapter = arguments.init_adapter and Path(arguments.init_adapter)
        datasets = options.datasets()
        self._components = [c for run in examples for c in components_of(run, datasets, strategy)]
        versions = sorted({component.tag for component in self._components} - {""})
        command, files = command_line(kind.partition("-")[0], arguments), options.files
        facts = {
            "command": kind.partition("-")[0],
            "tasks": " ".join(order.name for order in orders),
            "data": options.source.name,
            "init_adapter": adapter and str(adapter),
            "plug-ins": versions or None,
            **identity.facts,
        }
        described = naming.identity_of(facts, identity.recipes)
        parts = repr(identity.hashed), options.source.name, str(adapter), *versions
        try:
            name = arguments.study or naming.automatic_name(kind, orders, parts, files)
            if arguments.study:
                described = naming.continued(files, name, described, command, orders)
        except OSError as error:
            raise InputError(f"--results: {files.location} cannot be read: {error}") from None
        is_adaptive = getattr(arguments, "confirm", None) == "auto"
        self.folder = StudyFolder(files, name, command, described, is_adaptive)
        self.was_stopped = False
        self.planner = Planner(
            name,
            options.files,
            datasets,
            lambda: "bf16" if cluster.has_fast_bf16 else "fp32",
            adapter or None,
            strategy,
        )
        self._options, self._cluster = options, cluster
        self._run_ids: list[str] = []
        self._check_plugins()

    def run(
        self,
        work: Callable[[Runner], None],
        known: Sequence[Run],
        *,
        parallel: int,
        unknown: int = 0,
        probes: Sequence[Run] = (),
    ) -> bool:
        """Returns False if this was a dry run.

        Args:
            known: runs that `work` is certain to ask for.
            parallel: how many runs it can offer at once.
            unknown: the most stages that it may train besides those.
            probes: other runs that must be possible.
        """
        arguments = self._options.arguments
        for run in (*known, *probes):
            self.planner.plan(run)
        self.planner.datasets.describe()
        layout = self._layout([*known, *probes], parallel)
        runner = Runner(
            self.planner, self.folder, self._cluster, layout,
            max_hours=arguments.max_hours, dry=arguments.dry_run,
        )  # fmt: skip
        log.info("Study %s, in %s.", self.folder.study, self.folder.files.location)
        self.folder.files.open_bundle(self.folder.name_of("bundle.zip"))
        if arguments.dry_run:
            self._estimate(runner, work, known, unknown)
            return False
        self._begin(known)
        try:
            with reporting(runner), ExitStack() as cleanup:
                for name in listed(arguments.track):
                    feed = cleanup.enter_context(closing(TrackerFeed(name, self.planner)))
                    runner.on_stage.append(feed.update)
                work(cleanup.enter_context(closing(runner)))
        except StoppedError:
            self.was_stopped = True
            log.info("Stopped at --max-hours %g. The same command goes on.", arguments.max_hours)
        self._run_ids, progress = list(runner.recorded), runner.progress
        self.folder.files.save_bundle(has_new_files=runner.has_started)
        log.info(
            "Stages trained or scored: %d. Found in the store: %d.",
            len(progress.worked),
            len(progress.stored),
        )
        return True

    def may_announce(self, run_id: str) -> bool:
        """Whether a run may be called a winner. After a stop, an earlier one stands."""
        standing = self.folder.winners if self.was_stopped else {}
        return not standing or run_id in standing.values()

    def planned(self) -> Study:
        """The study of a dry run."""
        return Study(self.folder.study, self.folder.files.location)

    def end(
        self,
        summary: Sequence[Paragraph],
        winners: Mapping[str, str | Best],
        *,
        report: bool,
        margin: float | None = None,
    ) -> Study:
        """`winners` has, for each order, a search's winner or the id of the run to keep."""
        folder, page = self.folder, None
        ids = {order: w if isinstance(w, str) else w.run_id for order, w in winners.items()}
        found = {order: best for order, best in winners.items() if isinstance(best, Best)}
        folder.end(ids, stopped=self.was_stopped)
        text = [paragraph for paragraph in summary if isinstance(paragraph, str)]
        places = [f"Tables: {folder.files.describe('tables')}"]
        if report and self._run_ids:
            from olora_ray.analysis.report import render

            results = load_from(folder.files, folder.study, margin or MARGIN)
            if found and not self.was_stopped:
                for run in results.runs[results.runs.purpose.str.startswith(REPLACED)].itertuples():
                    mark_replaced(folder.files, run.run_id, run.label)
            page = folder.save("report.html", render(results))
            places.append(f"Report: {page}")
            setup = results.run(self._run_ids[-1]).setup  # Older rows or code stand apart.
            own = results.only(results.runs.setup == setup)
            text = [p if isinstance(p, str) else p(own) for p in summary]
            text.append(conclusion(Chapter(setup, own)))
        if self.was_stopped and (kept := folder.winners) != ids:
            text.append(f"The earlier winners stand: {', '.join(kept.values())}.")
        whole = "\n\n".join(filter(None, [*text, "\n".join(places)]))
        return Study(folder.study, folder.files.location, self._run_ids, found, whole, page)

    def _check_plugins(self) -> None:
        plugin_checks.check_setting_names()
        plugin_checks.check_settings_act(self._options.pinned, self._components)
        for name in listed(self._options.arguments.track):
            if find_spec(name) is None:
                raise InputError(f"--track {name} needs: pip install 'olora-ray[{name}]'")

    def _begin(self, known: Sequence[Run]) -> None:
        tasks = dict.fromkeys(task for run in known for task in run.order.tasks)
        files = self.folder.files
        try:
            self._cluster.check_shared_storage(files)
            self.folder.begin()
            task_records.save_tasks(files, map(self.planner.datasets.task, tasks))
            plugin_records.save_sources(files, self._components)
        except OSError as error:
            raise InputError(
                f"--results: {files.location} cannot be written: {error.strerror or error}."
            ) from None

    def _layout(self, runs: Sequence[Run], parallel: int) -> Layout:
        workers, groups = self._options.arguments.workers, self._options.arguments.groups
        if any(run.settings.backend == "torch" for run in runs):
            if workers not in (None, 1):
                raise InputError(f"--workers is {workers}, but backend=torch trains on one worker.")
            workers = 1
        return self._cluster.layout(workers, groups, parallel)

    def _estimate(
        self, runner: Runner, work: Callable[[Runner], None], known: Sequence[Run], unknown: int
    ) -> None:
        """Replay the work through the stored stages, and print what the rest will cost."""
        is_done = False
        with closing(runner), suppress(StoppedError):
            work(runner)
            is_done = True
        certain = {stage for run in known for stage in runner.stage_ids(run)} | runner.lost
        stored = (runner.progress.stored - runner.lost) | set(filter(runner.has, certain))
        left = 0 if is_done else max(len(certain) + unknown - len(stored), 0)
        cost = mean_cost(self.planner, known, stored)
        bound = "at most " if left and unknown else ""
        log.info("Stages to train: %s%d. Already stored: %d.", bound, left, len(stored))
        log.info("Hardware: %s.", runner.layout)
        log.info("Disk: about %s MB.", f"{left * cost.disk_bytes / 1e6:,.0f}")
        if cost.seconds is None:
            log.info("Hours: unknown until this store has timed a whole run of the model.")
        else:
            hours = left * cost.seconds / runner.layout.groups / 3600
            amount = "under 0.01" if hours < 0.01 else f"about {hours:,.2f}"
            log.info("Hours: %s, at the pace of the store's latest run.", amount)
