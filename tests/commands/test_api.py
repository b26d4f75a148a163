"""`olora_ray.api`, and what a search leaves for Ray Tune's and Optuna's own tools."""

import json
import shlex
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna_dashboard._storage_url import get_storage
from ray.tune import ExperimentAnalysis

from olora_ray import analysis, api

pytestmark = pytest.mark.slow

FEW = {"train_rows": 32, "validation_rows": 12, "test_rows": 12}
TASKS = ["dbpedia", "agnews", "yahoo"]


@pytest.fixture(scope="module")
def search(cluster, tmp_path_factory):
    space = {"lambda1": {"log": [0.1, 10], "zero": True}, "rank": {"choice": [2, 4]}}
    results = tmp_path_factory.mktemp("search")
    return api.tune(tasks=TASKS, space=space, trials=4, confirm=0, settings=FEW, results=results)


def test_a_search_returns_its_runs_and_a_winner_that_train_replays(search):
    assert isinstance(search.results, analysis.Results)
    assert sorted(search.run_ids) == sorted(search.results.runs.run_id)
    (won,) = search.results.metrics.query("won").itertuples()
    assert (search.best.run_id, search.best.accuracy) == (won.run_id, won.average_accuracy)
    again = api.train(tasks=TASKS, settings=search.best.settings, results=search.location)
    assert again.best is None
    assert again.results.stages.reused.all()
    assert again.results.stages.stage_id.tolist() == (
        search.results.stages.query("run_id == @won.run_id").stage_id.tolist()
    )
    assert max(len(repr(shown)) for shown in (search, search.best, search.results)) < 200


def test_tune_has_each_trials_settings_and_scores(search):
    (folder,) = _folder(search).glob("tune/*")
    seen = ExperimentAnalysis(folder)
    assert len(list(folder.glob("*/events.out.tfevents*"))) == len(seen.trials)
    rows = seen.dataframe().set_index("config/run_id")
    whole = search.results.metrics.query("whole and label in ('published', 'constant')")
    assert len(whole) >= 3
    for run in whole.itertuples():
        assert list(rows["config/lambda1"][run.run_id]) == list(run.lambda1)
        assert rows.average_accuracy[run.run_id] == pytest.approx(run.average_accuracy)
    curves = [pd.read_csv(file) for file in folder.glob("*/progress.csv")]
    longest = max(curves, key=len)
    assert longest.position.tolist() == [1, 2, 3]
    assert longest["accuracy/agnews"].notna().tolist() == [False, True, True]


def test_the_optuna_journal_has_every_trial_and_a_second_call_writes_it_again(search, store):
    def trials():
        storage = JournalStorage(JournalFileBackend(str(path)))
        study = optuna.load_study(study_name=None, storage=storage)
        return study, {trial.user_attrs["run_ids"][0]: trial for trial in study.trials}

    path = _folder(search) / "optuna.log"
    study, by_run = trials()
    assert len(get_storage(str(path), None).get_all_studies()) == 1
    assert study.best_trial.user_attrs["run_ids"] == [search.best.run_id]
    assert by_run.keys() == set(search.run_ids)
    for run in search.results.runs.query("role == 'trial'").itertuples():
        trial = by_run[run.run_id]
        assert trial.state.name.lower() == run.status
        assert trial.params[f"lambda1@{run.positions}"] == run.lambda1[run.positions - 1]
        assert list(trial.intermediate_values) == list(range(1, run.positions + 1))

    path.write_text("damaged")
    command = shlex.split(json.loads((_folder(search) / "study.json").read_text())["command"])
    space = json.loads(command[command.index("--space") + 1])
    same = {"tasks": TASKS, "settings": FEW, "results": search.location}
    assert api.tune(space=space, trials=4, confirm=0, **same).name == search.name
    assert trials()[1].keys() == by_run.keys()


def test_a_call_and_its_command_are_one_study(store):
    settings = FEW | {"lambda1": np.array([0.0, 2.0]), "rank": np.int64(2)}
    study = api.train(tasks=("CB", "RTE"), seed=range(2), settings=settings, results=store.path)
    command = json.loads((_folder(study) / "study.json").read_text())["command"]
    output = store(" ".join(shlex.split(command)[1:]), quick=False)
    assert f"Study {study.name}," in output
    assert "trained or scored: 0." in output
    assert study.summary in output
    assert len(study.run_ids) == 2


def test_a_plan_may_be_a_mapping_and_the_groups_stay_warm(store, no_report, cluster):
    api.train(tasks="CB", settings=FEW, results=store.path)
    warm = cluster._pool
    plan = {"vary": {"rank": [2]}, "seeds": [1]}
    with api.cluster():
        study = api.ablate(plan, tasks="CB", settings=FEW, results=store.path)
    assert sorted(study.results.runs.label) == ["base", "rank=2"]
    assert cluster._pool is warm is not None


def _folder(study):
    return Path(study.location, "studies", study.name)
