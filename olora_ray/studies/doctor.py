"""`doctor`: find in minutes what would otherwise stop a study after hours."""

import logging
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from olora_ray.execution.layout import Demand, lay_out
from olora_ray.execution.opening import open_backend
from olora_ray.execution.ray import probe
from olora_ray.execution.ray.backend import RayBackend
from olora_ray.runs.estimates import forget_speed, speed_in
from olora_ray.runs.limits import LIMITS
from olora_ray.runs.memory import worker_memory
from olora_ray.runs.planner import Planner
from olora_ray.runs.run import Run
from olora_ray.search.constant_trials import CONSTANTS_AT_ONCE
from olora_ray.settings.declarations import EXECUTION, PER_TASK
from olora_ray.store.files import Files
from olora_ray.studies.arguments import (
    ClusterArguments,
    StudyArguments,
    TrainArguments,
    TuneArguments,
)
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.orders import OrderChoice
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.studies.train import train
from olora_ray.studies.tune.command import tune
from olora_ray.utils.environment import log_levels
from olora_ray.utils.errors import InputError, StudyError

T = TypeVar("T")
_PATIENCE_SECONDS = 900  # A cloud's node has to boot, and to install the packages.
_STEPS, _SCORED_ROWS = 16, 200
_FOR_ANY_METHOD = (*EXECUTION, *LIMITS, "model", "precision", "target_modules", "chat_template")
_QUIET = {"olora_ray": logging.WARNING, "olora_ray.execution.ray": logging.INFO}
"""Hides what the commands say as they work, except for warnings and waits."""

log = logging.getLogger(__name__)


@with_plugins
def examine(arguments: ClusterArguments) -> None:
    """Run every check on the cluster, print the results, and estimate a search if all pass."""
    with open_backend() as cluster:
        assert isinstance(cluster, RayBackend)
        given = vars(arguments)
        if OrderChoice.of(arguments) is None:
            given = given | {"order": OrderChoice.whole_benchmark(arguments.benchmark).numbers}
        scratch = f".doctor-{uuid.uuid4().hex[:8]}"
        with log_levels(_QUIET):
            inputs = Inputs.of(StudyArguments(**given), cluster)
            doctor = _Doctor(inputs, cluster, Files(inputs.files.describe(scratch)))
        # Devices come first, since on a cloud that is what brings the nodes up.
        checks = [doctor.collectives, doctor.versions, doctor.results]
        rounds = [doctor.devices], checks, [doctor.second_task], [doctor.stage]
        try:
            failed = next(filter(None, map(_failing, rounds)), [])
            if not failed:
                doctor.estimate()
        finally:
            with suppress(OSError, StudyError):  # A failing store has been reported already.
                inputs.files.delete_folder(scratch)
    if failed:
        raise StudyError(f"the cluster is not ready: see {', '.join(failed)}.")


class _Doctor:
    """The checks. Each returns what it found, or raises an error that names the remedy."""

    def __init__(self, inputs: Inputs, cluster: RayBackend, scratch: Files) -> None:
        self._inputs, self._scratch = inputs, scratch
        self._cluster: RayBackend = cluster
        self._order = inputs.orders()[0]
        self._settings = inputs.settings(self._order)
        asked = inputs.arguments
        self._planner = Planner("doctor", scratch, inputs.datasets, cluster)
        self._demand = Demand(asked.workers, asked.groups, CONSTANTS_AT_ONCE)
        lay_out(cluster.nodes, self._demand)  # Refuses what can never fit, before Ray starts.
        self._arguments = replace(asked, results=scratch.location)

        nodes = [node for node in cluster.nodes if node.cpus]
        gpus, cpus = sum(min(n.gpus, n.cpus) for n in nodes), sum(n.cpus for n in nodes)
        self._workers = gpus or min(max(len(nodes), 2), cpus)

    @cached_property
    def _group(self) -> tuple[list[probe.Member], str | None]:
        """The workers and start-up error of one group that has every GPU, or else every node."""
        pool = self._cluster.pool(self._cluster.layout(Demand(self._workers, groups=1)))
        return pool.members(_PATIENCE_SECONDS)

    def devices(self) -> str:
        # This comes first, since it names the cause if torch does not fit the GPU's driver.
        precision = "bf16" if self._cluster.has_fast_bf16 else "fp32"
        members, error = self._group
        if error:
            raise StudyError(
                f"{error}\nSee that torch's build fits each node's driver (nvidia-smi), and that "
                "GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME name an interface that all nodes reach."
            )
        if len(members) < self._workers:
            raise StudyError(
                f"{len(members)} of {self._workers} workers came in {_PATIENCE_SECONDS // 60} "
                "minutes.\nSee `ray status` for other jobs, and the cloud's GPU quota."
            )
        if not self._cluster.has_gpu and self._inputs.preset.needs_gpu:
            raise StudyError(
                f"Ray sees no GPU, and the {self._inputs.preset_name} preset needs one.\nAsk the "
                "scheduler for one, see nvidia-smi and CUDA_VISIBLE_DEVICES, or use --preset small."
            )
        kinds = Counter(f"{member.device} on {member.host}" for member in members)
        found = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
        return f"{found}; precision=auto means {precision}"

    def collectives(self) -> str:
        members = self._group[0]
        if len(members) < self._workers or not all(member.sums_agree for member in members):
            raise StudyError(
                "a sum over all workers did not come out.\nOpen all ports between the nodes, set "
                "NCCL_SOCKET_IFNAME, or try NCCL_P2P_DISABLE=1. With --workers 1, none is needed."
            )
        return f"a sum over {len(members)} worker(s) is right"

    def versions(self) -> str:
        own = probe.versions()
        found = self._cluster.on_every_node(probe.versions)
        faults = [f"{node} cannot run olora-ray" for node, has in found.items() if not has]
        faults += [
            f"{name} on {node} is {version}, and here {own[name]}"
            for node, has in found.items()
            for name, version in (has or {}).items()
            if version != own[name] or version == "missing"
        ]
        if faults:
            remedy = "Install on every node with: pip install -c constraints.txt ."
            raise StudyError("\n".join([*faults, remedy]))
        named = ", ".join(f"{name} {version}" for name, version in own.items())
        return f"alike on {len(found)} node(s): {named}"

    def results(self) -> str:
        location = self._inputs.files.location
        try:
            self._scratch.write("probe", b"")
            self._cluster.check_store(self._inputs.files)
        except OSError as error:
            raise StudyError(
                f"{location} cannot be written: {error}\n"
                "Give --results a folder that you may write to, or the nodes the bucket's keys."
            ) from None
        return f"every node sees what is written to {location}"

    def second_task(self) -> str:
        """Train two tasks with `kfac`, which tries an earlier adapter, statistics and a penalty."""
        self._lay_out_as_a_search()
        tasks = self._order.tasks[:2]
        if len(tasks) < 2:
            return "not tried, since the order has only one task"
        rows = 2 * self._settings.stage(1).batch_size
        settings = {k: v for k, v in self._inputs.pinned.items() if k in _FOR_ANY_METHOD}
        settings |= {"constraint": "kfac", "train_rows": rows, "validation_rows": 8, "test_rows": 8}
        own = replace(self._as(TrainArguments), order=None, method=None, init_adapter=None)
        with log_levels(_QUIET):
            train(replace(own, tasks=list(tasks), settings=settings))
        forget_speed(self._scratch)  # So few steps are mostly warm-up.
        return f"{tasks[1]} trains after {tasks[0]}, with kfac's statistics and penalty"

    def stage(self) -> str:
        """Time a few steps of the order's middle task, in a store that is deleted afterwards."""
        settings = self._settings
        position = (len(self._order) + 1) // 2
        task = self._order.tasks[position - 1]
        own = settings.stage(position)
        small_settings = {
            name: getattr(own, name) if name in PER_TASK else value
            for name, value in self._inputs.pinned.items()
        }
        small_settings |= {"train_rows": min(_STEPS * own.batch_size, settings.train_rows or 10**9)}
        small_settings |= {"validation_rows": min(_SCORED_ROWS, settings.validation_rows)}
        small_settings |= {"test_rows": min(_SCORED_ROWS, settings.test_rows or 10**9)}
        with log_levels(_QUIET):
            train(
                replace(self._as(TrainArguments), order=None, tasks=[task], settings=small_settings)
            )
        trains, scores = speed_in(self._scratch)
        return f"on {task}, a group trains {trains:,.0f} tokens a second, and scores {scores:,.0f}"

    def estimate(self) -> None:
        log.info("\nA search on %s, as `tune --dry-run` has it:", self._order)
        with log_levels(_QUIET | {"olora_ray.studies.sizing": logging.INFO}):
            tune(replace(self._as(TuneArguments), dry_run=True))

    def _lay_out_as_a_search(self) -> None:
        """Fix the groups that a search would get, so that the timed stage has a search's speed."""
        run = Run(self._order, 1, self._settings, "train", "", splits=())
        memory = worker_memory(self._planner, [run], on_gpu=self._cluster.has_gpu).host
        layout = lay_out(self._cluster.nodes, replace(self._demand, worker_memory=memory))
        self._arguments = replace(self._arguments, workers=layout.workers, groups=layout.groups)

    def _as(self, kind: Callable[..., T]) -> T:
        return kind(**vars(self._arguments))


def _failing(checks: Sequence[Callable[[], str]]) -> list[str]:
    """Run the checks, print a line for each, and return the names of those that fail."""
    failed = []
    for check in checks:
        name = check.__name__.replace("_", " ")
        try:
            log.info("ok      %-12s%s", name, check())
        except (InputError, StudyError) as error:
            log.info("FAILED  %-12s%s", name, str(error).replace("\n", "\n" + " " * 20))
            failed.append(name)
    return failed
