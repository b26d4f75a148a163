"""The back end of `--local`: one worker in the calling process, with no Ray and no DeepSpeed.

Jobs run in the thread that waits for them, so breakpoints, profilers and Ctrl-C work as usual.
Only the searches of several orders have threads of their own, where Ctrl-C waits for the stage.
"""

import gc
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from olora_ray.domain.examples import Examples
from olora_ray.execution.backend import Backend, BatchQueue
from olora_ray.execution.batch import RunBatch
from olora_ray.execution.folder import StudyFolder
from olora_ray.execution.layout import Demand, Layout, Node
from olora_ray.runs.planner import Planner
from olora_ray.search.problem import Pending
from olora_ray.store.files import Files
from olora_ray.store.stages import Job, StageResult
from olora_ray.utils.errors import InputError, StudyError
from olora_ray.utils.text import first_line

if TYPE_CHECKING:
    import torch

    from olora_ray.execution.worker import Worker


class LocalBackend(Backend):
    """Trains on the first GPU if there is one, and otherwise with all of torch's threads."""

    fixed_settings: ClassVar[Mapping[str, Any]] = {"backend": "torch"}

    def __init__(self) -> None:
        self._rows: dict[str, Examples] = {}
        self._worker: Worker | None = None
        self._while_loaded = ExitStack()

    @property
    def nodes(self) -> list[Node]:
        import torch

        return [Node(torch.get_num_threads(), gpus=int(self._device.type == "cuda"))]

    @property
    def has_fast_bf16(self) -> bool:
        from olora_ray.backbone.model import has_fast_bf16

        return has_fast_bf16(self._device)

    def layout(self, demand: Demand) -> Layout:
        for flag, count in {"--workers": demand.workers, "--groups": demand.groups}.items():
            if count not in (None, 1):
                raise InputError(
                    f"{flag} is {count}, but --local trains in this one process.\n"
                    "Leave out --local to train on Ray."
                )
        return Layout(1, 1, self.nodes[0].cpus, self.has_gpu, is_local=True)

    def check_store(self, files: Files) -> None:
        """Check nothing: the worker is the driver, so it sees whatever the driver does."""

    def open_queue(self, layout: Layout, planner: Planner, folder: StudyFolder) -> BatchQueue:
        return _LocalQueue(self, layout, planner)

    def do_job(self, job: Job, rows: Mapping[str, Examples], layout: Layout) -> StageResult:
        import torch

        from olora_ray.backbone.global_state import restoring_generators, restoring_gpu_flags
        from olora_ray.backbone.team import Team
        from olora_ray.execution.cuda import is_hardware_fault
        from olora_ray.execution.worker import Worker, failure_of

        self._rows |= rows
        if self._worker is None:
            self._while_loaded.enter_context(restoring_gpu_flags())
            self._worker = Worker(Team(self._device), self._rows.__getitem__)
        try:
            # Training seeds torch, and the caller's own random numbers must not change with it.
            with restoring_generators(self._device), torch.enable_grad():
                return self._worker.do(job)
        except (StudyError, OSError) as error:  # The store or the model is out of reach.
            raise StudyError(str(error)) from error
        except Exception as error:
            if is_hardware_fault(error):
                raise StudyError(f"the GPU has failed: {first_line(error)}.") from error
            self.release()  # The model may be in any state.
            return failure_of(job, error)

    def release(self) -> None:
        self._rows.clear()
        self._while_loaded.close()
        if self._worker is not None:
            self._worker = None
            if self._device.type == "cuda":
                import torch

                gc.collect()
                torch.cuda.empty_cache()

    @cached_property
    def _device(self) -> "torch.device":
        import torch

        return torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")


class _LocalQueue(BatchQueue):
    """Takes each batch to its end before it begins the next."""

    def __init__(self, backend: LocalBackend, layout: Layout, planner: Planner) -> None:
        self._backend, self._layout, self._planner = backend, layout, planner
        self._batches = deque[RunBatch]()
        self._turn = threading.Lock()  # The searches of several orders each have a thread.

    def add(self, batch: RunBatch) -> None:
        self._batches.append(batch)

    def wait(self, pending: Collection[Pending], seconds: float) -> None:
        """Take the first batch one stage further, even if that takes longer than `seconds`."""
        give_up_at = time.monotonic() + seconds
        with self._turn:
            if time.monotonic() >= give_up_at or any(future.done() for future in pending):
                return
            batch = self._batches[0]
            rows = dict(self._planner.datasets.by_id)
            try:
                if not batch.future.done():
                    results = [
                        self._backend.do_job(job, rows, self._layout) for job in batch.jobs()
                    ]
                    batch.advance(results)
            except BaseException as error:  # Another thread may be waiting for this batch.
                batch.fail(error)
                raise
            finally:
                if batch.future.done():
                    self._batches.popleft()

    def close(self, *, abandon: bool) -> None:
        """Do nothing: work goes on only inside `wait`, so there is nothing to stop."""
