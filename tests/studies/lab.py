"""A results folder and a data folder, and the things that users do to them."""

import math
from contextlib import contextmanager
from unittest.mock import patch

from benchmarks.in_process import SETTINGS, in_process
from olora_ray import analysis, api, clean
from olora_ray.data.benchmarks.demo_tasks import generate
from olora_ray.search.problem import StoppedError
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study


class Lab:
    def __init__(self, folder):
        self.results, self.data = folder / "results", folder / "data"
        self.jobs_left, self.stop_with, self.jobs = math.inf, StoppedError, 0

    def before_job(self, runner):
        self.jobs, self.runner = self.jobs + 1, runner
        self.jobs_left -= 1
        if self.jobs_left < 0:
            raise self.stop_with

    def __call__(self, command, *plan, settings=None, stop_after=math.inf, **keywords):
        """`stop_after` jobs, it is as if `--max-hours` ran out."""
        self.jobs_left, self.jobs = stop_after, 0
        defaults = {"results": self.results, "preset": "demo", "max_hours": 9}
        defaults |= {"confirm": 0, "trials": 2} if command == "tune" else {}
        settings = SETTINGS | (settings or {})
        return getattr(api, command)(*plan, settings=settings, **defaults | keywords)

    def write_task(self, name, like="yelp", version=0, yaml=None):
        """Each version has other rows."""
        _, train, test = generate(like)
        (self.data / name).mkdir(parents=True, exist_ok=True)
        for part, rows in {"train": train[version : version + 30], "test": test[:8]}.items():
            lines = "".join(f'"{text}",{label}\n' for text, label in rows)
            (self.data / name / f"{part}.csv").write_text(f"text,label\n{lines}")
        labels = f"labels: [{', '.join(generate(like)[0])}]\n"
        (self.data / f"{name}.yaml").write_text(labels + (yaml or ""))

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
    with in_process(lab.before_job), patch("olora_ray.analysis.report.render", lambda *_: ""):
        yield lab
