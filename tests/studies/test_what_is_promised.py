"""Seeded sequences of commands and edits on one store. Its promises are checked after each step.

The test keeps its own account of which data, model and plug-in each run was made with.
"""

import shlex
from contextlib import suppress
from random import Random

import pytest

from olora_ray import analysis, api
from olora_ray.__main__ import main
from olora_ray.runs.planner import Planner
from olora_ray.search.problem import StoppedError
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study
from olora_ray.studies.inventory.details import details
from olora_ray.studies.inventory.overview import overview
from olora_ray.studies.lookup import find_run
from tests.plugins.files import PENALTY, saved

pytestmark = pytest.mark.slow

LANGUAGES = ("en", "de")
STEPS = [*["train"] * 4, "tune", "tune", "ablate", "ablate", "stop", "stop", "remove", "clean"]
STEPS += ["edit_data", "edit_model", "edit_plugin", "other_folder"]
PLUGIN = "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/lib')\nimport scales\n"
PLUGIN += PENALTY.replace("1.0 *", "scales.SCALE *")


class History:
    def __init__(self, lab, random, monkeypatch):
        self.lab, self.random, self.monkeypatch = lab, random, monkeypatch
        self.home, self.files = lab.results.parent, Files(lab.results)
        self.language, self.rows = "en", dict.fromkeys(LANGUAGES, 0)
        self.model = self.plugin = 0
        self.made_with = {}
        """By run id: the folder, and the versions of its rows, the model and the plug-in."""
        self.calls = {}
        """By study, the one that was called last at the end: its command."""
        self.counts = {}
        """By `train` study: the inputs of the runs that compete for `best`."""
        saved(self.home / "mine.py", PLUGIN)
        self.write()

    def write(self):
        for index, language in enumerate(LANGUAGES):
            version = 40 * index + self.rows[language]
            for task, like in {"a": "yelp", "b": "IMDB"}.items():
                self.lab.write_task(task, like, version, folder=self.home / language / "data")
        self.lab.write_model(self.home / "final", self.model)
        saved(self.home / "lib/scales.py", f"SCALE = {self.plugin + 1}")

    def call(self, command, *plan, **keywords):
        inputs = self.language, self.rows[self.language], self.model, self.plugin
        given = {"tasks": "a,b", "model": self.home / "final", "plugins": self.home / "mine.py"}
        given |= {"data": self.home / self.language / "data"} | keywords
        given["settings"] = {"constraint": "mine", "rank": 2, "train_rows": 8}
        name = self.lab(command, *plan, **given, dry_run=True).name
        study = None
        with suppress(KeyboardInterrupt):
            study = self.lab(command, *plan, **given)
        self.calls.pop(name, None)
        self.calls[name] = command
        for run_id in self.lab.load().runs.run_id:
            self.made_with.setdefault(run_id, inputs)
        if study and study.run_ids:
            assert {self.made_with[run][:3] for run in study.run_ids} == {inputs[:3]}
            self.counts[name] = inputs

    # The steps.

    def train(self, **stop):
        self.call("train", seed=self.random.sample(range(5), 2), **stop)

    def tune(self, **stop):
        self.call("tune", trials=1, **stop)

    def ablate(self, **stop):
        self.call("ablate", {"vary": {"lambda1": [5]}}, seed=self.random.randrange(5), **stop)

    def stop(self):
        self.lab.stop_with = self.random.choice([StoppedError, KeyboardInterrupt])
        command = self.random.choice([self.train, self.tune, self.ablate])
        command(stop_after=self.random.randrange(4))

    def edit_data(self):
        self.rows[self.language] += 1
        self.write()

    def edit_model(self):
        self.model += 1
        self.write()

    def edit_plugin(self):
        self.plugin += 1
        self.write()

    def other_folder(self):
        self.language = LANGUAGES[self.language == LANGUAGES[0]]

    def remove(self):
        name = self.random.choice(list(self.calls))
        assert main(["remove", name, "--yes", "--results", str(self.lab.results)]) == 0
        del self.calls[name]
        self.counts.pop(name, None)

    def clean(self):
        assert self.lab.clean("--force") == 0

    # The promises.

    def check_best(self, results):
        names = [name for name, command in self.calls.items() if command != "ablate"]
        runs = results.metrics.query("whole and split == 'validation'")
        runs = runs[runs.study.isin(names[-1:])]
        if names and self.calls[names[-1]] == "tune":
            winners = read_study(self.files, names[-1])["winners"].values()
            runs = runs[runs.run_id.isin(winners)]
        if runs.empty:
            with pytest.raises(api.InputError, match="no winner"):
                find_run(str(self.lab.results), "best")
            return
        best = find_run(str(self.lab.results), "best").id
        assert best in set(runs.run_id)
        if self.calls[names[-1]] == "train":
            assert self.made_with[best] == self.counts.get(names[-1], self.made_with[best])
        rivals = runs[[self.made_with[run] == self.made_with[best] for run in runs.run_id]]
        accuracy = rivals.set_index("run_id").average_accuracy
        assert accuracy[best] == pytest.approx(accuracy.max())

    def check_kept_runs_export(self, runs):
        kept = runs[runs.whole & (runs.won | ~runs.role.isin(["trial", "ablation"]))]
        for run_id in kept.run_id:
            run = find_run(str(self.lab.results), run_id)
            assert run.weights() and run.tasks
        for run_id in kept.run_id.tail(1):
            assert self.lab.export(run_id).is_dir()

    def check_replays(self, results):
        """Any run's command plans that run's stages, unless its rows no longer exist."""
        whole, found = results.runs.run_id[results.runs.whole].tolist(), overview(self.files.root)
        for run_id in self.random.sample(whole, min(3, len(whole))):
            language, rows, *_ = self.made_with[run_id]
            command = details(found, run_id)["replay"]
            assert (command is not None) == (rows == self.rows[language])
            if command:
                own = results.stages.stage_id[results.stages.run_id == run_id].tolist()
                assert self.stages_planned_by(command) == own

    def stages_planned_by(self, command):
        planned, plan = [], Planner.plan
        with self.monkeypatch.context() as patch:
            patch.setattr(Planner, "plan", lambda *both: planned.append(plan(*both)) or planned[-1])
            assert main([*shlex.split(command)[1:], "--dry-run"]) == 0
        return [stage.id for stage in planned[0].stages]

    def check_means(self, results):
        runs = results.metrics[results.metrics.whole]
        inputs = runs.run_id.map(lambda run: self.made_with[run][:3])
        assert (inputs.groupby(runs.setup).nunique() <= 1).all()
        with_plugin = runs[runs.plugins.map(bool)]
        versions = with_plugin.run_id.map(lambda run: self.made_with[run][3])
        assert (versions.groupby(with_plugin.setup).nunique() <= 1).all()
        assert (runs.run_id.map(self.made_with).groupby(runs.study).agg(folders) <= 1).all()
        for row in analysis.summary(results).itertuples():
            assert row.seeds <= runs.seed[runs.setup == row.setup].nunique()


def folders(inputs):
    return len({language for language, *_ in inputs})


@pytest.mark.parametrize("seed", range(2))
def test_the_store_keeps_its_promises_whatever_is_done_to_it(lab, monkeypatch, seed):
    history = History(lab, random := Random(seed), monkeypatch)
    for step in ["train", *random.sample(STEPS, len(STEPS)), "train"]:
        getattr(history, step)()
        results = lab.load()
        history.check_best(results)
        history.check_kept_runs_export(results.runs)
        history.check_replays(results)
        history.check_means(results)
