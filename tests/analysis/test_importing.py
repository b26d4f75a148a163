import io
import json
from pathlib import Path

import pytest

from olora_ray import analysis
from olora_ray.analysis.importing import import_logs
from olora_ray.analysis.report.chapter import chapters
from olora_ray.analysis.report.drawing import drawings
from olora_ray.analyze import main
from olora_ray.utils.errors import InputError

RELEASE = Path(__file__).parents[3] / "shared/reference/release-logs"
KEY = "predict_exact_match_for_"


def write(folder, logs):
    for name, log in logs.items():
        (stage := folder / "outputs" / name).mkdir(parents=True)
        if log is not None:
            text = log if isinstance(log, str) else json.dumps({KEY + k: log[k] for k in log})
            (stage / "all_results.json").write_text(text)


@pytest.mark.skipif(not RELEASE.is_dir(), reason="the authors' logs are not at hand")
def test_the_authors_logs_give_their_accuracies_and_a_report(tmp_path, capsys):
    page = tmp_path / "page.html"
    assert main([str(tmp_path), "--import", str(RELEASE), "--json", "--html", str(page)]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert {
        run["label"]: (run["task_order"], round(run["average_accuracy"], 2)) for run in runs
    } == {
        "long_olora": ("6", 72.17),
        "long_icrlora": ("6", 58.44),
        "order1_olora": ("1", 78.37),
    }
    for part in ("Accuracy matrix, order ", "Which task hurts which", "O-LoRA (paper, T5-large)"):
        assert part in page.read_text()


def test_runs_with_no_lambda1_are_points_of_learning_against_forgetting(tmp_path):
    for name, kept in (("one", 50), ("other", 30)):
        logs = {"1-yelp": {"yelp": 60}, "2-CB": {"yelp": kept, "CB": 80}}
        write(tmp_path / "logs" / name, logs)
    import_logs(tmp_path / "logs", tmp_path / "results")
    [chapter] = chapters(analysis.load(tmp_path / "results"))
    [front] = [drawing.figure for drawing in drawings(chapter) if drawing.spec.name == "front"]
    points = [mark.get_xydata()[0].tolist() for mark in front.axes[0].lines[1:]]
    assert sorted(points) == [[10, 70], [30, 70]]


def test_a_terminal_that_knows_only_ascii_is_no_error(tmp_path, monkeypatch):
    write(tmp_path / "mine", {"1-yelp": {"yelp": 60}})
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main([str(tmp_path / "results"), "--import", str(tmp_path / "mine")]) == 0
    terminal.flush()
    assert rb"\u201cmine\u201d ends at 60.0" in terminal.buffer.getvalue()


def test_families_are_passed_over_and_a_second_import_replaces_the_first(tmp_path):
    logs = {"1-yelp": {"yelp": 60, "SC": 60}, "2-sst-2": {"yelp": 50, "SST-2": 90, "SC": 55}}
    write(tmp_path / "mine", logs)
    assert import_logs(tmp_path, tmp_path / "r") == import_logs(tmp_path / "mine", tmp_path / "r")
    (run,) = analysis.run_metrics(analysis.load(tmp_path / "r")).itertuples()
    assert (run.label, run.task_order) == ("mine", "yelp,SST-2")
    assert (run.average_accuracy, run.forgetting) == (70, 10)


def test_positions_sort_as_numbers(tmp_path):
    names = list("abcdefghijk")
    write(tmp_path, {f"{n}-{t}": dict.fromkeys(names[:n], n) for n, t in enumerate(names, 1)})
    import_logs(tmp_path, tmp_path)
    assert list(analysis.run_metrics(analysis.load(tmp_path)).average_accuracy) == [11]


def test_a_script_that_stopped_gives_no_average(tmp_path):
    write(tmp_path, {"1-a": {"a": 60}, "2-b": None})
    import_logs(tmp_path, tmp_path)
    runs = analysis.run_metrics(analysis.load(tmp_path))
    assert list(runs.status) == ["failed"]
    assert runs.average_accuracy.isna().all()


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ({"1-a": "{"}, "cannot be read as JSON"),
        ({"1-a": "[]"}, "must be a JSON object"),
        ({"1-a": "{}"}, "has a predict_exact_match_for_<task> entry"),
        ({"1-a": {"a": "60"}}, "is '60', but must be a number from 0 to 100"),
        ({"1-a": {"a": float("nan")}}, "is nan"),
        ({"1-a": {"b": 60}}, "has no predict_exact_match_for_a"),
        ({"1-a": {"a": 60}, "3-b": {"b": 60}}, "positions 1, 3"),
    ],
)
def test_one_unsound_log_stops_the_whole_import(tmp_path, logs, message):
    write(tmp_path / "good", {"1-a": {"a": 60}})
    write(tmp_path / "unsound", logs)
    with pytest.raises(InputError, match=message):
        import_logs(tmp_path, tmp_path / "results")
    assert not (tmp_path / "results").exists()
