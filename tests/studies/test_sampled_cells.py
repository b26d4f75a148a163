"""`matrix=sampled` scores the diagonal and the last row, and estimates forgetting without bias."""

from statistics import fmean

import numpy as np
import pytest

from olora_ray.analysis.stats.metric_cells import cell_weights
from olora_ray.domain.accuracy_matrix import matrix_metrics
from olora_ray.runs.evaluations import sampled_place
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study, write_study

EXACT = ["average_accuracy", "learning_accuracy", "backward_transfer"]
TASKS = "CB,RTE,COPA,WiC,QQP,SST-2"
SEARCH = {"tasks": TASKS, "trials": 1, "confirm": 1, "space": "rank", "model": "demo-narrow"}


@pytest.mark.parametrize("tasks", [2, 3, 4, 8, 15, 20])
def test_over_the_seeds_the_estimate_is_the_forgetting_of_the_whole_matrix(tasks):
    matrix = 100 * np.random.default_rng(tasks).random((tasks, tasks))
    whole, estimates = matrix_metrics(matrix), []
    for seed in range(1001, 1001 + max(tasks - 2, 1)):
        is_scored = np.eye(tasks, dtype=bool)
        is_scored[-1] = is_scored[:, sampled_place(tasks, seed)] = True
        sample = np.where(is_scored, matrix, np.nan)
        found = matrix_metrics(sample, is_sampled=True)
        assert [found[name] for name in EXACT] == [whole[name] for name in EXACT]
        rows = np.vstack([np.full(tasks, np.nan), sample])
        weights = cell_weights(rows, "forgetting")
        assert (weights * rows)[weights != 0].sum() == pytest.approx(found["forgetting"])
        estimates.append(found["forgetting"])
    assert fmean(estimates) == pytest.approx(whole["forgetting"])


def confirmed(study):
    rows = study.results.metrics.query("split == 'test'").sort_values("label")
    return rows[rows.run_id.isin(study.run_ids)]


@pytest.mark.slow
def test_confirmation_on_whole_test_files_samples_and_loses_nothing_but_exact_forgetting(lab):
    study = lab("tune", settings={"test_rows": None}, **SEARCH)
    sampled = confirmed(study)
    whole = confirmed(lab("tune", settings={"test_rows": None, "matrix": "seen"}, **SEARCH))
    assert (set(sampled.matrix), set(whole.matrix)) == ({"sampled"}, {"seen"})
    assert sampled[EXACT].to_numpy().tolist() == whole[EXACT].to_numpy().tolist()
    assert sampled.forgetting.notna().all() and "forgetting (sampled)" in study.summary
    cells = study.results.scores.query("run_id == @sampled.run_id.iloc[0]")
    assert len(cells) == 6 + 5 + 4 - sampled_place(6, 1001)


@pytest.mark.slow
def test_a_study_that_began_by_scoring_every_cell_goes_on_so(lab):
    study = lab("tune", settings={"test_rows": None}, **SEARCH | {"confirm": 0})
    files = Files(lab.results)
    write_study(files, study.name, read_study(files, study.name) | {"samples_cells": False})
    assert set(confirmed(lab("tune", settings={"test_rows": None}, **SEARCH)).matrix) == {"seen"}
