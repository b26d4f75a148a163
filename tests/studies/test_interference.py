"""The benchmark that follows a run's first task measures what the run itself did."""

import io

import pandas as pd
import pytest

from benchmarks.interference import follow
from olora_ray.studies.lookup import find_run

KFAC = {"constraint": "kfac", "statistics_rows": 4, "statistics_rank": 4, "forecast": True}


def test_it_agrees_with_the_runs_own_scores_and_forecast(lab, capsys):
    lab.write_task("first")
    lab.write_task("second", like="agnews")
    settings = KFAC | {"validation_rows": 6, "train_rows": 16}
    lab("train", tasks="first,second", data=lab.data, settings=settings)
    results = lab.load()
    run_id = results.runs.run_id.item()
    capsys.readouterr()
    follow(find_run(str(lab.results), run_id), str(lab.data), 6)
    rows = pd.read_csv(io.StringIO(capsys.readouterr().out))
    accuracy = results.matrices[run_id, "validation"][1:, 0]
    assert rows.accuracy.tolist() == pytest.approx(accuracy.tolist(), abs=0.1)
    assert rows.kfac_term[1] == pytest.approx(results.stages.forecast.iloc[-1], rel=1e-3)
    assert rows.moved[1] > 0
