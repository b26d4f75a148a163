"""What `train`, `tune` and `ablate` all do around their work: check, size, run and wrap up."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from olora_ray.analysis.loading import load_from
from olora_ray.analysis.parts import why_left_out
from olora_ray.analysis.results import MARGIN, Results
from olora_ray.domain.labels import REPLACED
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.runner import Runner
from olora_ray.execution.status import reporting
from olora_ray.execution.tracking.feed import TrackerFeed
from olora_ray.plugins.specs import StrategySpec
from olora_ray.runs import plugin_records, task_records
from olora_ray.runs.planner import Planner, components_of
from olora_ray.runs.recording import mark_replaced
from olora_ray.runs.run import Run
from olora_ray.search.problem import StoppedError
from olora_ray.store.studies import claim_stages, read_study
from olora_ray.studies import plugin_checks, sizing, summary
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.keywords import command_line, listed
from olora_ray.studies.naming import Identity, name_study
from olora_ray.studies.places import DataOfCall, Places
from olora_ray.studies.sizing import Workload
from olora_ray.studies.study import Best, Study
from olora_ray.utils.errors import InputError, StudyError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """The HTML report of a study, and what a summary takes from it."""

    page: str
    """The path or URI of the report."""
    results: Results
    """The study's runs in this session's set-up, without those on older rows or code."""
    conclusion: str


class Session:
    """One call of `train`, `tune` or `ablate` on one study.

    A command makes it, does its work inside `running`, and then calls `end` and `summed_up`.
    """

    def __init__(
        self,
        inputs: Inputs,
        identity: Identity,
        examples: Sequence[Run],
        strategy: StrategySpec | None = None,
        *,
        adaptive: bool = False,
    ) -> None:
        """Name the study, and check its plug-ins and trackers. Nothing is written yet.

        Args:
            examples: runs that between them name every plug-in that the study may use.
            adaptive: whether the number of fresh seeds depends on what they score.
        """
        arguments, files = inputs.arguments, inputs.files
        datasets = inputs.datasets
        self._components = [c for run in examples for c in components_of(run, datasets, strategy)]
        tags = sorted({component.tag for component in self._components} - {""})
        places = Places.of_call(inputs, examples, self._components)
        try:
            name, described = name_study(identity, inputs, tags, DataOfCall(places, examples))
            every_place = Places.of_study(read_study(files, name) or {}).joined(places)
        except OSError as error:
            raise InputError(f"--results: {files.location} cannot be read: {error}") from None
        command = command_line(identity.command, replace(arguments, data=inputs.data_folder))
        adapter = Path(arguments.init_adapter) if arguments.init_adapter else None
        self.inputs = inputs
        self.folder = StudyFolder(
            files, name, command, described, inputs.record(), adaptive, every_place
        )
        self.planner = Planner(
            name, files, datasets, inputs.backend, adapter, strategy, inputs.origin
        )
        self.was_stopped = False
        """Whether the work ended early: at `--max-hours`, or where a dry run would have trained."""
        self._run_ids: list[str] = []
        self._earlier_winners: list[str] = []
        plugin_checks.check_setting_names()
        plugin_checks.check_settings_act(inputs.pinned, self._components)
        for tracker in listed(arguments.track):
            if find_spec(tracker) is None:
                raise InputError(f"--track {tracker} needs: pip install 'olora-ray[{tracker}]'")

    @contextmanager
    def running(self, workload: Workload) -> Iterator[Runner]:
        """Check all input, and yield the runner. A stop ends the block early, with no error.

        In a dry run the block goes as far as the stored stages take it, and then the cost of the
        rest is printed.
        """
        arguments = self.inputs.arguments
        layout = sizing.check_and_lay_out(workload, self.planner, self.inputs)
        runner = Runner(
            self.planner,
            self.folder,
            self.inputs.backend,
            layout,
            max_hours=arguments.max_hours,
            dry=arguments.dry_run,
        )
        log.info("Study %s, in %s.", self.folder.study, self.folder.files.location)
        self.folder.files.open_bundle(self.folder.name_of("bundle.zip"))
        try:
            with ExitStack() as cleanup:
                if not arguments.dry_run:
                    self._begin(workload.known, runner, cleanup)
                yield cleanup.enter_context(closing(runner))
        except StoppedError:
            self.was_stopped = True
        if arguments.dry_run:
            sizing.print_estimate(workload, runner, is_done=not self.was_stopped)
            return
        if self.was_stopped:
            log.info("Stopped at --max-hours %g. The same command goes on.", arguments.max_hours)
        self._run_ids = list(runner.recorder.run_ids)
        self.folder.files.save_bundle(has_new_files=runner.has_started)
        progress = runner.recorder.progress
        log.info(
            "Stages trained or scored: %d. Found in the store: %d.",
            len(progress.worked),
            len(progress.stored),
        )

    def dry_study(self) -> Study:
        """Return what a dry run returns: the study's name and store, and no runs."""
        return Study(self.folder.study, self.folder.files.location)

    def may_announce(self, run_id: str) -> bool:
        """Say whether a run may be called a winner. After a stop, an earlier winner stays."""
        standing = self.folder.winners if self.was_stopped else {}
        return not standing or run_id in standing.values()

    def end(self, winner_ids: Mapping[str, str], failure: str | None = None) -> None:
        """Record that the study has ended, and the run that `best` means on each order.

        Args:
            winner_ids: the session's winners. Without any, the earlier ones stay.
            failure: why the session has nothing to show. It is raised as a `StudyError`.
        """
        earlier = self.folder.winners
        self.folder.end(winner_ids or earlier, stopped=self.was_stopped, error=failure)
        self._earlier_winners = [] if winner_ids else list(earlier.values())
        if failure:
            raise StudyError(failure)

    def results(self, margin: float | None = None) -> Results:
        """Read the tables of the whole study, and warn of any file that is left out."""
        results = load_from(self.folder.files, self.folder.study, margin or MARGIN)
        for name in results.damaged:
            log.warning("warning: %s", why_left_out(results.files, name))
        return results

    def report(self, margin: float | None = None, *, has_new_winner: bool = False) -> Report | None:
        """Write the report of the whole study, unless no run has ended. Call `end` first."""
        if not self._run_ids:
            return None
        from olora_ray.analysis.report import Chapter, conclusion, render

        files = self.folder.files
        results = self.results(margin)
        if has_new_winner and not self.was_stopped:
            for run in results.runs[results.runs.purpose.str.startswith(REPLACED)].itertuples():
                mark_replaced(files, run.run_id, run.label)
        page = self.folder.save("report.html", render(results))
        setup = results.run(self._run_ids[-1]).setup
        own = results.only(results.runs.setup == setup)
        return Report(page, own, conclusion(Chapter(setup, own)))

    def summed_up(
        self,
        paragraphs: Sequence[str],
        report: Report | None = None,
        winners: Mapping[str, Best] | None = None,
    ) -> Study:
        """Return the study, with a summary made of these paragraphs and of where its files are."""
        files = self.folder.files
        text = list(paragraphs)
        if self.inputs.origin and self._run_ids:
            results = report.results if report else self.results()
            text.append(summary.earlier(results, self._run_ids, self.inputs.caveat))
        places = [f"Tables: {files.describe('tables')}"]
        if report:
            text.append(report.conclusion)
            places.append(f"Report: {report.page}")
        if self._earlier_winners:
            text.append(f"The earlier winners stand: {', '.join(self._earlier_winners)}.")
        whole = "\n\n".join(filter(None, [*text, "\n".join(places)]))
        page = report.page if report else None
        return Study(self.folder.study, files.location, self._run_ids, winners or {}, whole, page)

    def _begin(self, known: Sequence[Run], runner: Runner, cleanup: ExitStack) -> None:
        """Write the study's first files, and start its status and trackers."""
        tasks = dict.fromkeys(task for run in known for task in run.order.tasks)
        files = self.folder.files
        try:
            self.inputs.backend.check_store(files)
            self.folder.begin()
            stages = {stage for run in known for stage in runner.stage_ids(run)}
            stages |= {stage for run in known for stage in self.planner.plan(run).past.stage_ids}
            claim_stages(files, self.folder.study, stages)
            task_records.save_tasks(files, map(self.planner.datasets.task, tasks))
            plugin_records.save_sources(files, self._components)
        except OSError as error:
            raise files.unwritable(error) from None
        cleanup.enter_context(reporting(runner))
        for name in listed(self.inputs.arguments.track):
            feed = cleanup.enter_context(closing(TrackerFeed(name, self.planner)))
            runner.recorder.listeners.append(feed)
