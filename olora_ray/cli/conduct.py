"""What `tune`, `train` and `ablate` all do around their work: check, size, run and wrap up."""

import logging
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress

from olora_ray.cli.choices import Choices
from olora_ray.cluster.connection import Cluster
from olora_ray.cluster.hardware import Layout, lay_out
from olora_ray.data.catalogue import Order
from olora_ray.data.general import General
from olora_ray.errors import InputError
from olora_ray.recipe import digest
from olora_ray.search.problem import StoppedError
from olora_ray.search.runner import Runner
from olora_ray.study.datasets import Datasets
from olora_ray.study.estimate import mean_cost
from olora_ray.study.folder import StudyFolder
from olora_ray.study.planner import Planner
from olora_ray.study.run import Run

log = logging.getLogger(__name__)


class Study:
    def __init__(
        self,
        kind: str,
        choices: Choices,
        cluster: Cluster,
        orders: Sequence[Order],
        *identity: object,
    ) -> None:
        """The same `identity` gives the same name, so that a command resumes its own study."""
        arguments = choices.arguments
        numbers = [order.name for order in orders if order.name.isdecimal()]
        stream = f"order{'-'.join(numbers)}" if numbers else f"{len(orders[0])}tasks"
        mark = digest(repr(identity), choices.source.name, str(arguments.init_adapter))[:6]
        name = arguments.study or re.sub(r"[^\w.-]", "_", f"{kind}-{stream}-{mark}")
        self._choices, self._cluster = choices, cluster
        self.folder = StudyFolder(choices.files, name, shlex.join(arguments.command))
        self.planner = Planner(
            name,
            choices.files,
            Datasets(choices.source, General(arguments.general and arguments.general.expanduser())),
            lambda: "bf16" if cluster.has_fast_bf16 else "fp32",
            arguments.init_adapter,
        )

    def conduct(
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
        arguments = self._choices.arguments
        for run in (*known, *probes):
            self.planner.route(run)
        layout = self._layout([*known, *probes], parallel)
        runner = Runner(
            self.planner, self.folder, self._cluster, layout,
            max_hours=arguments.max_hours, dry=arguments.dry_run,
        )  # fmt: skip
        log.info("Study %s, in %s.", self.folder.study, self.folder.files.location)
        if arguments.dry_run:
            self._size_up(runner, work, known, unknown)
            return False
        tasks = dict.fromkeys(task for run in known for task in run.order.tasks)
        files = self.folder.files
        try:
            self._cluster.check_sight(files)
            self.folder.begin(map(self.planner.datasets.task, tasks))
        except OSError as error:
            raise InputError(
                f"--results: {files.location} cannot be written: {error.strerror or error}."
            ) from None
        try:
            with closing(runner):
                work(runner)
        except StoppedError:
            log.info("Stopped at --max-hours %g. The same command goes on.", arguments.max_hours)
        progress = runner.progress
        log.info(
            "Stages trained or scored: %d. Found in the store: %d.",
            len(progress.worked),
            len(progress.stored),
        )
        return True

    def end(self, winners: Mapping[str, str], *, report: bool) -> None:
        self.folder.end(winners)
        log.info("\nTables: %s", self.folder.files.describe("tables"))
        if report:
            from olora_ray.analysis.report import render

            page = render(self.folder.files.location, self.folder.study)
            log.info("Report: %s", self.folder.save("report.html", page))

    def _layout(self, runs: Sequence[Run], parallel: int) -> Layout:
        workers, groups = self._choices.arguments.workers, self._choices.arguments.groups
        if any(run.settings.backend == "torch" for run in runs):
            if workers not in (None, 1):
                raise InputError(f"--workers is {workers}, but backend=torch trains on one worker.")
            workers = 1
        return lay_out(self._cluster.nodes, workers, groups, parallel)

    def _size_up(
        self, runner: Runner, work: Callable[[Runner], None], known: Sequence[Run], unknown: int
    ) -> None:
        """What is stored shows by doing the work as far as the store leads."""
        is_done = False
        with closing(runner), suppress(StoppedError):
            work(runner)
            is_done = True
        certain = {stage for run in known for stage in runner.stage_ids(run)}
        stored = runner.progress.stored | set(filter(runner.has, certain))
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
