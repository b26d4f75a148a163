"""A results folder and a data folder, and the things that users do to them."""

import math
from contextlib import contextmanager
from unittest.mock import patch

from safetensors.torch import load_file, save_file

from olora_ray import analysis, api, clean
from olora_ray.backbone import demo_model
from olora_ray.data.benchmarks.demo_tasks import generate
from olora_ray.execution.local import LocalBackend
from olora_ray.execution.opening import shared_backends
from olora_ray.search.problem import StoppedError
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study

SETTINGS = {"train_rows": 16, "validation_rows": 8, "test_rows": 8}


class Lab(LocalBackend):
    """It is the back end of every command too, so that it can count their jobs and stop them."""

    def __init__(self, folder):
        super().__init__()
        self.results, self.data = folder / "results", folder / "data"
        self.jobs_left, self.stop_with, self.jobs = math.inf, StoppedError, 0

    def open_queue(self, layout, planner, folder):
        self.release()  # Each command gets a new worker, which holds nothing in memory.
        return super().open_queue(layout, planner, folder)

    def do_job(self, job, rows, layout):
        self.jobs += 1
        self.jobs_left -= 1
        if self.jobs_left < 0:
            raise self.stop_with
        return super().do_job(job, rows, layout)

    def __call__(self, command, *plan, settings=None, stop_after=math.inf, **keywords):
        """`stop_after` jobs, it is as if `--max-hours` ran out."""
        self.jobs_left, self.jobs = stop_after, 0
        defaults = {"results": self.results, "preset": "demo", "max_hours": 9, "local": True}
        defaults |= {"confirm": 0, "trials": 2} if command == "tune" else {}
        settings = SETTINGS | (settings or {})
        return getattr(api, command)(*plan, settings=settings, **defaults | keywords)

    def write_task(self, name, like="yelp", version=0, yaml=None, folder=None):
        """Each version has other rows."""
        folder = folder or self.data
        _, train, test = generate(like)
        (folder / name).mkdir(parents=True, exist_ok=True)
        for part, rows in {"train": train[version : version + 30], "test": test[:8]}.items():
            lines = "".join(f'"{text}",{label}\n' for text, label in rows)
            (folder / name / f"{part}.csv").write_text(f"text,label\n{lines}")
        labels = f"labels: [{', '.join(generate(like)[0])}]\n"
        (folder / f"{name}.yaml").write_text(labels + (yaml or ""))

    def write_model(self, folder, version=0):
        """Save the narrow demo model. Each version has slightly other weights."""
        demo_model.save("demo-narrow", folder)
        weights = load_file(file := folder / "model.safetensors")
        weights = {name: tensor * (1 + version / 1000) for name, tensor in weights.items()}
        save_file(weights, file, metadata={"format": "pt"})
        return folder

    def clean(self, *flags):
        return clean.main(["--results", str(self.results), *flags])

    def load(self, study=None):
        return analysis.load(self.results, study)

    def record(self, study):
        return read_study(Files(self.results), study.name)

    def export(self, run_id):
        folder = self.results.parent / f"export{len(list(self.results.parent.iterdir()))}"
        return api.export(run_id, results=self.results, to=folder).folder


@contextmanager
def lab_in(folder):
    lab = Lab(folder)
    # Drawing the page takes longer than a whole study of these.
    with shared_backends() as backends, patch("olora_ray.analysis.report.render", lambda *_: ""):
        backends.use(lab)
        yield lab
