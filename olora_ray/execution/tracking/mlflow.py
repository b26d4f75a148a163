"""MLflow at `MLFLOW_TRACKING_URI`, or else in `RESULTS/mlflow.db`. A study is an experiment."""

import os
import re
import time

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from olora_ray.execution.tracking.base import Points, RunInfo

_RUN_ID, _POSITION = "olora_ray.run_id", "olora_ray.position"


class MlflowRun:
    """A run in MLflow."""

    def __init__(self, info: RunInfo) -> None:
        # MLflow's default, the working directory, is deleted when a Ray job ends.
        own = f"sqlite:///{info.files.path('mlflow.db')}" if info.files.is_local else None
        self._client = client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI", own))
        known = client.get_experiment_by_name(info.study)
        experiment = known.experiment_id if known else client.create_experiment(info.study)
        found = client.search_runs([experiment], f"tags.`{_RUN_ID}` = '{info.run_id}'")
        run = found[0] if found else None
        if run is None:
            run = client.create_run(experiment, tags={_RUN_ID: info.run_id}, run_name=info.name)
            settings = [Param(name, str(value)) for name, value in info.config.items()]
            client.log_batch(run.info.run_id, params=settings)
        self._id, self._logged = run.info.run_id, int(run.data.tags.get(_POSITION, -1))

    def log(self, position: int, points: Points) -> None:
        if position > self._logged:
            now = int(1000 * time.time())
            metrics = [
                Metric(re.sub(r"[^\w/ -]", "_", name), value, now, step)
                for step, values in points.items()
                for name, value in values.items()
            ]
            self._client.log_batch(self._id, metrics)
            self._client.log_batch(self._id, tags=[RunTag(_POSITION, str(position))])

    def finish(self, *, failed: bool) -> None:
        self._client.set_terminated(self._id, "FAILED" if failed else "FINISHED")
