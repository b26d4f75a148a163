"""Run commands with one real worker in this process, in place of Ray."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest.mock import patch

from olora_ray.backbone.team import Team
from olora_ray.domain.examples import Examples
from olora_ray.execution.batch import RunBatch
from olora_ray.execution.runner import Runner
from olora_ray.execution.worker import Worker

SETTINGS = {"backend": "torch", "train_rows": 16, "validation_rows": 8, "test_rows": 8}


@contextmanager
def in_process(before_job: Callable[[Runner], None] = lambda runner: None) -> Iterator[None]:
    """Calls inside it need `SETTINGS`. Each gets a new worker, which holds nothing in memory."""
    rows: dict[str, Examples] = {}
    workers: dict[Runner, Worker] = {}
    lock = threading.Lock()

    def start(runner: Runner, batch: RunBatch) -> None:
        with lock:
            if runner not in workers:
                workers.clear()
                workers[runner] = Worker(Team(), rows.__getitem__)
            rows.update(runner.planner.datasets.by_id)
            for run in batch.runs:
                runner.planner.supply(run)
            while not batch.future.done():
                before_job(runner)
                runner._advance(batch, list(map(workers[runner].do, batch.jobs())), stored=False)

    with patch.object(Runner, "_start", start):
        yield
