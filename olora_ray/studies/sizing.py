"""How large a session's work is: the layout that it gets, and the estimate of a dry run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from olora_ray.execution.layout import Demand, Layout, workers_in_memory
from olora_ray.execution.runner import Runner
from olora_ray.runs.estimates import mean_cost
from olora_ray.runs.memory import worker_memory
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run
from olora_ray.studies.inputs import Inputs
from olora_ray.utils.errors import InputError
from olora_ray.utils.text import counted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    """What is known of a session's work before it starts."""

    known: Sequence[Run]
    """The runs that the session is certain to ask for."""
    parallel: int
    """How many runs the session can offer at once."""
    unknown_stages: int = 0
    """The most stages that may be trained besides those of `known`."""
    probes: Sequence[Run] = ()
    """Other runs that must be possible, such as those at the edges of a search space."""
    in_turn: int = 1
    """How many runs make one trial. A worker holds the history of each."""

    @property
    def runs(self) -> list[Run]:
        return [*self.known, *self.probes]


def check(runs: Sequence[Run], planner: Planner, inputs: Inputs) -> None:
    """Refuse bad input of these runs, without asking a cluster for a node."""
    for run in runs:
        planner.draft(run)
    _check_protect_acts(runs)
    inputs.backend.layout(Demand(_workers(runs, inputs), inputs.arguments.groups))
    if not inputs.arguments.dry_run:
        inputs.backend.check_writable(inputs.files)


def check_and_lay_out(workload: Workload, planner: Planner, inputs: Inputs) -> Layout:
    """Check the input of every run, and decide on groups and workers."""
    check(workload.runs, planner, inputs)
    models = dict.fromkeys(planner.plan(run).base.source for run in workload.runs)
    log.info("%s: %s.", "Model" if len(models) == 1 else "Models", ", ".join(models))
    planner.datasets.describe(with_prompts=inputs.arguments.dry_run)
    backend, workers = inputs.backend, _workers(workload.runs, inputs)
    memory = worker_memory(
        planner, workload.runs, on_gpu=backend.has_gpu, in_turn=workload.in_turn
    ).host
    layout = backend.layout(Demand(workers, inputs.arguments.groups, workload.parallel, memory))
    room = workers_in_memory(backend.nodes, memory)
    if room < layout.groups * layout.workers:
        log.warning(
            "warning: a worker needs about %s, so the memory holds %s, and this study has %d.\n"
            "Take more memory, fewer --groups or --workers, or a smaller model or token_budget.",
            _gigabytes(memory),
            counted(room, "worker"),
            layout.groups * layout.workers,
        )
    return layout


def _workers(runs: Sequence[Run], inputs: Inputs) -> int | None:
    """Return the number of workers that each group must have, if that is not left open."""
    workers = inputs.arguments.workers
    if inputs.arguments.local or all(run.settings.backend != "torch" for run in runs):
        return workers
    if workers not in (None, 1):
        raise InputError(f"--workers is {workers}, but backend=torch trains on one worker.")
    return 1


def _check_protect_acts(runs: Sequence[Run]) -> None:
    protecting = [run.settings for run in runs if run.settings.protected]
    if protecting and not any(settings.keeps_statistics for settings in protecting):
        raise InputError(
            f"protect has no effect under the constraint {protecting[0].form}, which reads no "
            "statistics.\nAdd --set constraint=kfac, or --set projection=nullspace."
        )


def print_estimate(workload: Workload, runner: Runner, *, is_done: bool) -> None:
    """Print what is left to do, once a dry runner has gone through all stored stages."""
    lost, layout = runner.stored.lost, runner.layout
    certain = {stage for run in workload.known for stage in runner.stage_ids(run)} | lost
    stored = (runner.recorder.progress.stored - lost) | set(filter(runner.stored.has, certain))
    left = 0 if is_done else max(len(certain) + workload.unknown_stages - len(stored), 0)
    bound = "at most " if left and workload.unknown_stages else ""
    log.info("Stages to train: %s%d. Already stored: %d.", bound, left, len(stored))

    log.info("Hardware: %s.", layout)
    memory = worker_memory(
        runner.planner, workload.runs, on_gpu=layout.on_gpu, in_turn=workload.in_turn
    )
    on_gpu = f", and at least {_gigabytes(memory.gpu)} of its GPU's" if layout.on_gpu else ""
    log.info("Memory: about %s for each worker%s.", _gigabytes(memory.host), on_gpu)

    cost = mean_cost(runner.planner, workload.known, stored)
    log.info("Disk: about %s MB.", f"{left * cost.disk_bytes / 1e6:,.0f}")
    if cost.seconds is None:
        log.info("Hours: unknown until this store has timed a whole run of the model.")
    else:
        hours = left * cost.seconds / layout.groups / 3600
        amount = "under 0.01" if hours < 0.01 else f"about {hours:,.2f}"
        log.info("Hours: %s, at the pace of the store's latest run.", amount)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
