import json

import pytest

from olora_ray import analysis
from olora_ray.analysis.importing import import_logs
from olora_ray.utils.errors import InputError

SUMMARY, SENTIMENT = "task1572_samsum_summary", "task363_sst2_polarity_classification"


def write(folder, name, scores, rouge_key):
    """`scores` has the exact match and the ROUGE-L of each task."""
    log = {f"predict_exact_match_for_{task}": pair[0] for task, pair in scores.items()}
    log |= {f"{rouge_key}{task}": pair[1] for task, pair in scores.items() if rouge_key}
    (folder / name).mkdir(parents=True)
    (folder / name / "all_results.json").write_text(json.dumps(log))


@pytest.mark.parametrize("key", ["predict_eval_rougeL_for_", "predict_rougeL_for_"])
def test_each_task_is_read_by_the_metric_that_it_is_published_with(tmp_path, key):
    write(tmp_path / "logs", f"1-{SUMMARY}", {SUMMARY: (3, 40)}, key)
    write(tmp_path / "logs", "2-yelp", {SUMMARY: (0, 30), "yelp": (60, 75)}, key)
    import_logs(tmp_path / "logs", tmp_path / "results")
    results = analysis.load(tmp_path / "results")
    (run,) = results.metrics.itertuples()
    assert (run.average_accuracy, run.forgetting) == (45, 10)
    assert results.scores.metric.tolist() == ["rouge_l", "rouge_l", "exact"]


def test_exact_match_never_stands_in_for_it(tmp_path):
    write(tmp_path, f"1-{SENTIMENT}", {SENTIMENT: (90, 90)}, "")
    with pytest.raises(InputError, match=f"rougeL_for_{SENTIMENT}"):
        import_logs(tmp_path, tmp_path / "results")
