"""What the findings say of T5-large is what its tables hold."""

import pytest

from olora_ray import analysis
from tests.findings.pages import ROOT, table_rows

RESULTS = analysis.load(ROOT / "findings/large-weights")


def test_every_run_that_chooses_a_weight_has_its_row():
    page = (ROOT / "docs/results/findings.md").read_text()
    printed = {row.pop("variant"): row for row in table_rows(page) if "variant" in row}
    expected = {}
    for run in RESULTS.runs.itertuples():
        matrix = RESULTS.matrices[run.run_id, "validation"][1:]
        pairs = map("{:.0f}, {:.0f}".format, matrix.diagonal(), matrix[-1])
        expected[run.label] = dict(zip(run.tasks, pairs, strict=True))
    assert printed == expected


def test_each_rows_score_is_kept_without_its_text():
    scores = RESULTS.scores.query("split == 'validation'")
    answers = RESULTS.details("answers", scores)
    means = 100 * answers.groupby(["stage_id", "eval_id"]).score.mean()
    assert means[list(zip(scores.stage_id, scores.eval_id, strict=True))].tolist() == pytest.approx(
        scores.accuracy.tolist()
    )
    assert answers.prediction.isna().all()
