"""Tasks whose answers are written: their metrics, and the SuperNI stream."""

import json
import logging
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rouge_score.rouge_scorer import RougeScorer

from olora_ray import api
from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.demo_tasks import generate
from olora_ray.data.benchmarks.download import blob_id
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of

ROUGE = RougeScorer(["rougeL"], use_stemmer=True)


def instances(part):
    """The demo's model soon says the label, which is half of one answer and a third of another."""
    rows = generate("dbpedia")[1 + (part == "test")][:30]
    listed = [{"input": text, "output": [label, f"{label} too"]} for text, label in rows]
    if part == "test":
        listed = [row | {"output": [f"{a} so" for a in reversed(row["output"])]} for row in listed]
    return {"Definition": ["Say it."], "Instances": listed}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Stands in for the authors' repository, with orders of two tasks."""
    names = [name for name in superni.TASKS if name.startswith(("task002", "task073"))]
    files = {f"{name}/{part}.json": instances(part) for name in names for part in ("train", "test")}
    root = folder_of(tmp_path / "mirror", files)
    for name in names:
        sums = {p: blob_id((root / name / f"{p}.json").read_bytes()) for p in ("train", "test")}
        monkeypatch.setitem(superni.TASKS, name, sums)
    monkeypatch.setitem(superni.ORDERS, "superni1", tuple(names))
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("OLORA_RAY_SUPERNI_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield root
        server.shutdown()


def test_superni_is_searched_and_its_scores_can_be_redone_from_the_texts(lab, mirror, caplog):
    caplog.set_level(logging.INFO)
    settings = {"epochs": 8, "max_target_tokens": 4}
    study = lab("tune", benchmark="superni", order=1, trials=1, confirm=1, settings=settings)
    results = study.results
    assert set(results.runs.task_order + " " + results.runs.data_source) == {"superni1 superni"}
    assert caplog.text.count("Downloading") == 4
    assert "read 30 train and 30 test rows" in caplog.text
    assert "Free text, by rouge_l; 27% truncated" in caplog.text, "a benchmark keeps its limits"
    assert "rouge_l on 2 tasks" in " ".join(study.summary.split())

    cells = results.scores.query("split == 'test'")
    assert 0 < cells.accuracy.max() < 100
    for cell in cells.itertuples():
        rows = json.loads((mirror / cell.eval_task / "test.json").read_text())["Instances"]
        texts = results.details("answers", cells.loc[[cell.Index]])
        best = [
            ROUGE.score_multi(rows[row.example_id]["output"], row.prediction)["rougeL"].fmeasure
            for row in texts.itertuples()
        ]
        assert (cell.metric, cell.accuracy) == ("rouge_l", pytest.approx(100 * sum(best) / 8))
    assert api.export("best", order=1, results=lab.results, to=lab.data).run_id == study.best.run_id
    with pytest.raises(InputError, match="SuperNI has orders 1 and 2, but no order 3"):
        lab("train", benchmark="superni", order=3)


def test_any_listed_answer_is_right_in_scoring_and_in_predict(lab):
    def rows(part, answers):
        pairs = generate("dbpedia")[1 + (part == "test")][: 8 if part == "test" else 40]
        return "".join(json.dumps({"text": t, "label": answers(a)}) + "\n" for t, a in pairs)

    files = {"t/train.jsonl": rows("train", lambda answer: [answer])}
    files["t/test.jsonl"] = rows("test", lambda answer: ["never said", answer])
    folder_of(lab.data, files)
    study = lab("train", tasks="t", data=lab.data, settings={"epochs": 8})
    (stored,) = study.results.scores.query("split == 'test'").accuracy
    assert stored > 0
    assert api.predict("best", lab.data / "t/test.jsonl", results=lab.results).accuracy == stored
