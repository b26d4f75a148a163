"""Runs of different versions of a method or a plug-in are never pooled."""

import pyarrow as pa
import pytest

from olora_ray import analysis
from olora_ray.store.tables import read_part, write_part
from tests.analysis.stores import Store

OLD, NEW = ["constraint mine@old"], ["constraint mine@new"]


@pytest.mark.parametrize(
    ("first", "second"),
    [({"plugins": OLD}, {"plugins": NEW}), ({}, {"method_version": 2})],
)
def test_seeds_and_effects_of_two_versions_stay_apart(tmp_path, first, second):
    store = Store(tmp_path)
    for seed, version in enumerate([first, first, second, second, second]):
        for lambda1 in (0.0, 1.0):
            store.add(seed, label=f"lambda1={lambda1}", lambda1=lambda1, **version)
    results = analysis.load(tmp_path)
    assert sorted(analysis.summary(results).seeds) == [2, 2, 3, 3]
    seeds = analysis.paired_effects(results).groupby("setup").seeds.max()
    assert {("the older" in setup, count) for setup, count in seeds.items()} == {
        (True, 2),
        (False, 3),
    }


def test_an_older_study_keeps_its_rivals_and_the_latest_stands_beside_everyone_else(tmp_path):
    store = Store(tmp_path)
    store.add(study="plain")
    for study, plugins in {"first": OLD, "second": NEW}.items():
        store.add(study=study, role="confirmation", label="winner", lambda1=1.0, plugins=plugins)
        store.add(study=study, role="confirmation", label="published")
    results = analysis.load(tmp_path)
    assert set(analysis.comparisons(results).study) == {"first", "second"}
    setups = results.runs.groupby("study").setup.agg(set)
    assert setups["plain"] == setups["second"] != setups["first"]


def test_a_plug_ins_setting_may_change_its_type_and_tells_schedules_apart(tmp_path):
    store = Store(tmp_path)
    for seed, value in enumerate([1, "high", [0.1, 0.2, 0.3, 0.4]]):
        rows, _ = read_part(store.files, "runs", run := store.add(seed))
        write_part(store.files, "runs", run, rows.append_column("tau", pa.array([value])))
    results = analysis.load(tmp_path)
    assert results.runs.recipe.nunique() == 3
    assert results.stages[results.stages.run_id == run].tau.tolist() == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("label", ["constant sweep", "curriculum", "winner of order 1"])
def test_a_users_label_has_no_meaning(tmp_path, label):
    Store(tmp_path).add(label=label)
    results = analysis.load(tmp_path)
    assert analysis.summary(results).schedule.tolist() == [label]
    assert results.runs.purpose.tolist() == [""]
