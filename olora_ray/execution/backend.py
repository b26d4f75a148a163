"""The interface of a back end: the place where stages are trained and scored.

There are two. `ray/backend.py` uses Ray Train groups, and `local.py` the calling process.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from olora_ray.domain.examples import Examples
from olora_ray.execution.batch import RunBatch
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Demand, Layout, Node
from olora_ray.runs.planner import Planner
from olora_ray.search.problem import Pending
from olora_ray.store.files import Files
from olora_ray.store.stages import Job, StageResult


class BatchQueue(ABC):
    """Takes the batches of one session through their stages. Earlier batches go first."""

    @abstractmethod
    def add(self, batch: RunBatch) -> None:
        """Have the batch's jobs done, and advance it with their results until it ends."""

    @abstractmethod
    def wait(self, pending: Collection[Pending], seconds: float) -> None:
        """Let the work go on. Return when one of `pending` is done, or after about `seconds`."""

    @abstractmethod
    def close(self, *, abandon: bool) -> None:
        """End the session. `abandon` says that jobs may still be queued or under way."""


class Backend(ABC):
    """Hardware and the workers on it. No worker starts until there is work for it."""

    fixed_settings: ClassVar[Mapping[str, Any]] = {}
    """The hardware settings that every run has on this back end."""

    def warm_up(self) -> None:  # noqa: B027
        """Begin in the background what is slow to start and free, in case work follows."""

    @property
    @abstractmethod
    def nodes(self) -> list[Node]:
        """The machines that the back end has, or can grow to."""

    @property
    def has_gpu(self) -> bool:
        return any(node.gpus for node in self.nodes)

    @property
    @abstractmethod
    def has_fast_bf16(self) -> bool:
        """Whether the workers compute faster in bf16 than in fp32."""

    @abstractmethod
    def layout(self, demand: Demand) -> Layout:
        """Decide on groups and workers, or raise `InputError` if the demand cannot be met."""

    def check_writable(self, files: Files) -> None:  # noqa: B027
        """Refuse a store that cannot be written, if finding that out later would cost a node."""

    @abstractmethod
    def check_store(self, files: Files) -> None:
        """Raise `InputError` if some worker would not see this store."""

    @abstractmethod
    def open_queue(self, layout: Layout, planner: Planner, folder: StudyFolder) -> BatchQueue:
        """Start the workers if they are not up, and return a queue for one session."""

    @abstractmethod
    def do_job(self, job: Job, rows: Mapping[str, Examples], layout: Layout) -> StageResult:
        """Do one job outside any study, and wait for its result."""

    @abstractmethod
    def release(self) -> None:
        """Stop the workers and free their memory. A later call starts new ones."""
