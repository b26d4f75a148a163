"""Seeded sequences of all that users do to a store, with the promises checked after each step."""

import shutil
from contextlib import contextmanager, suppress
from random import Random

import pytest

from olora_ray import analysis, api
from olora_ray.search.problem import StoppedError
from olora_ray.studies.lookup import find_run

pytestmark = pytest.mark.slow

STREAMS = ("a,b", "b,a")
STEPS = 14


class History:
    def __init__(self, lab, random):
        self.lab, self.random = lab, random
        self.versions = {"a": 0, "b": 0}
        self.announced = {}
        """By run id: the versions of the data, the call, and the settings that replay it."""
        self.trained_on = {}
        self.calls = []
        self.is_damaged = False
        self.write(self.versions)

    def write(self, versions):
        for (name, version), like in zip(versions.items(), ("yelp", "IMDB"), strict=True):
            self.lab.write_task(name, like, version)

    def call(self, command, *plan, **keywords):
        study = self.lab(command, *plan, data=self.lab.data, **keywords)
        if study.best:
            replay = dict(self.versions), keywords, study.best.settings
            self.announced.setdefault(study.best.run_id, replay)
        return study

    # The steps.

    def tune(self):
        keywords = {"tasks": self.random.choice(STREAMS), "trials": 1, "confirm": 1}
        self.calls.append(keywords)
        self.call("tune", **keywords)

    def extend(self, **stop):
        if not self.calls:
            self.tune()
        keywords = self.random.choice(self.calls)
        keywords["trials"] += self.random.randint(1, 2)
        self.call("tune", **keywords, **stop)

    def interrupt(self):
        if not self.calls:
            self.tune()
        self.lab.stop_with = self.random.choice([StoppedError, KeyboardInterrupt])
        with suppress(KeyboardInterrupt):
            self.extend(stop_after=self.random.randrange(4))

    def train(self):
        self.call("train", tasks=self.random.choice(STREAMS), seed=self.random.randrange(4))

    def ablate(self):
        plan = {"vary": {"rank": [2]}}
        self.call("ablate", plan, tasks=self.random.choice(STREAMS), seed=self.random.randrange(4))

    def edit(self):
        self.versions[self.random.choice("ab")] += 1
        self.write(self.versions)

    def damage(self):
        kind = self.random.choice(["stages/*/*", "tables/*/*", "tasks/*", "studies/*/study.json"])
        if files := sorted(self.lab.results.glob(kind)):
            file, self.is_damaged = self.random.choice(files), True
            file.write_bytes(file.read_bytes()[: self.random.randrange(file.stat().st_size or 1)])

    def clean(self):
        self.lab.clean("--force")

    # The promises.

    def check_winners(self):
        for run_id, (versions, keywords, settings) in self.announced.items():
            if self.can_be_exported(self.lab, run_id):
                continue
            assert self.is_damaged, f"{run_id} was lost with no file damaged"
            # On a copy, so that later steps still meet the damage.
            with self.copy() as lab:
                self.write(versions)
                again = {k: v for k, v in keywords.items() if k != "stop_after"}
                lab("tune", data=lab.data, **again)
                lab("train", data=lab.data, tasks=keywords["tasks"], settings=settings)
                self.write(self.versions)
                assert self.can_be_exported(lab, run_id), f"{run_id} cannot be rebuilt"

    def check_means(self):
        if not list(self.lab.results.glob("tables/runs/*")):
            return
        results = self.lab.load()
        for run_id in results.runs.run_id:
            self.trained_on.setdefault(run_id, tuple(self.versions.values()))
        whole = results.metrics[results.metrics.whole]
        versions = whole.run_id.map(self.trained_on)
        assert (versions.groupby(whole.setup).nunique() <= 1).all()
        assert set(analysis.summary(results).setup) <= set(whole.setup)

    @contextmanager
    def copy(self):
        original = self.lab.results
        self.lab.results = shutil.copytree(original, original.with_name("copy"))
        yield self.lab
        shutil.rmtree(self.lab.results)
        self.lab.results = original

    @staticmethod
    def can_be_exported(lab, run_id):
        """It has all that `export` reads."""
        try:
            run = find_run(str(lab.results), run_id)
            return bool(run.weights() and run.tasks)
        except (api.InputError, api.StudyError):
            return False


@pytest.mark.parametrize("seed", range(3))
def test_winners_survive_and_no_mean_mixes_rows(lab, seed):
    history = History(lab, random := Random(seed))
    steps = ["tune", "extend", "interrupt", "train", "ablate", "edit", "damage", "clean"]
    steps = ["tune", *random.sample(2 * steps, STEPS), "clean"]
    for step in steps:
        getattr(history, step)()
        history.check_winners()
        history.check_means()
    whole = [run for run in history.announced if history.can_be_exported(lab, run)]
    assert lab.export(whole[0]).is_dir()
