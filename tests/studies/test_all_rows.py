"""Runs that choose nothing can train on every row, as the paper's do."""

import pytest

from olora_ray import api
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study, write_study

ALL = {"train_rows": None, "batch_size": 1}
SEARCH = {"tasks": "a,b", "trials": 1, "confirm": 1, "settings": ALL, "space": "rank"}


@pytest.fixture
def lab(lab):
    for name in "ab":
        lab.write_task(name)  # 30 training rows
    return lab


def rows_trained(study, runs):
    stages = study.results.stages[study.results.stages.run_id.isin(runs.run_id)]
    return set(study.results.details("steps", stages).groupby("stage_id").size())


def test_train_can_be_told_to_hold_no_row_out(lab):
    settings = ALL | {"validation_rows": 0}
    study = lab("train", tasks="a,b", data=lab.data, seed=[2, 1], settings=settings)
    runs = study.results.runs
    assert rows_trained(study, runs) == {30}
    assert set(study.results.scores.split) == {"test"}
    assert list(lab.record(study)["winners"].values()) == runs.run_id[runs.seed == 1].tolist()


def test_a_search_holds_rows_out_and_its_confirmation_does_not(lab):
    study = lab("tune", data=lab.data, **SEARCH)
    runs = study.results.runs
    assert rows_trained(study, runs[runs.searched]) == {24}
    assert rows_trained(study, runs[~runs.searched]) == {30}
    assert "winner" in set(runs.label)
    assert runs.setup.nunique() == 1


def test_a_sample_of_the_rows_is_confirmed_as_it_was_searched(lab):
    study = lab("tune", data=lab.data, **SEARCH | {"settings": {"batch_size": 1}})
    assert set(study.results.runs.validation_rows) == {8}


def test_a_study_that_began_by_holding_rows_out_goes_on_so(lab):
    study = lab("tune", data=lab.data, **SEARCH | {"confirm": 0})
    files = Files(lab.results)
    write_study(files, study.name, read_study(files, study.name) | {"all_rows": False})
    assert set(lab("tune", data=lab.data, **SEARCH).results.runs.validation_rows) == {8}


def test_what_needs_validation_rows_is_refused_without_them(lab):
    with pytest.raises(api.InputError, match="a search chooses on validation rows"):
        lab("tune", tasks="a,b", data=lab.data, settings={"validation_rows": 0})
    (lab.data / "b/test.csv").unlink()
    with pytest.raises(api.InputError, match="validation_rows is 0, but a must be scored on"):
        lab("train", tasks="a,b", data=lab.data, settings={"validation_rows": 0})
