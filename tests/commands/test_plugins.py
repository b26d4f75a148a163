"""Plug-ins on a warm group, which has to notice each edit."""

import re
import shlex

import pytest

from olora_ray import analysis, api
from tests.data.folders import folder_of
from tests.plugins.files import EXAMPLES, METRIC, PENALTY, STRATEGY, saved

TRAIN = "train --tasks dbpedia,agnews"
ROWS = "text,label\n" + "".join(f"row {i},{('True', 'False')[i % 2]}\n" for i in range(40))


def test_an_edit_changes_the_result_and_leaves_o_loras_stages_in_the_store(store, tmp_path):
    store(TRAIN)
    file = saved(tmp_path / "mine.py", PENALTY)
    mine = "--plugin", file, "--set", "constraint=mine", "--set", "lambda1=100"
    assert "trained or scored: 1. Found in the store: 1." in store(TRAIN, *mine)
    saved(file, PENALTY.replace("1.0", "-1000.0"))
    assert "trained or scored: 1. Found in the store: 1." in store(TRAIN, *mine)
    assert "trained or scored: 0. Found in the store: 2." in store(TRAIN, "--plugin", file)

    results = analysis.load(store.path)
    olora, before, after = results.runs.itertuples()
    norms = results.stages.query("position == 2").set_index("run_id").update_norm
    assert norms[after.run_id] > norms[before.run_id]
    assert (olora.plugins, before.power) == ([], 2)
    assert before.setup == f"{after.setup}, with the older {before.plugins[0]}"
    assert set(analysis.summary(results).seeds) == {1}
    copy = store.path / "plugins" / before.plugins[0].rpartition("@")[2] / "mine.py"
    assert copy.read_text() == PENALTY
    assert api.export("best", results=store.path, to=tmp_path / "adapter").position == 2


def test_a_method_is_searched_and_is_loaded_again_only_when_named(store, no_report, tmp_path):
    file = saved(tmp_path / "averaged.py", (EXAMPLES / "averaged.py").read_text())
    output = store("tune --tasks CB,RTE --method averaged --trials 2 --confirm 0", "--plugin", file)
    results = analysis.load(store.path)
    second = results.stages.query("position == 2")
    assert second.keep.nunique() == second.checksum.nunique() > 1
    replay = shlex.split(re.search("Replay it: olora-ray (.*)", output)[1])
    assert "--plugin" in replay
    assert "Stages to train: 0." in store(" ".join(replay), "--dry-run")

    rows = saved(tmp_path / "rows.csv", "text,task\nsome words,CB\n")
    with pytest.raises(api.InputError, match="method averaged, which is not loaded"):
        api.predict("best", rows, results=store.path)
    assert len(api.predict("best", rows, results=store.path, plugins=file).rows) == 1
    api.export("best", results=store.path, to=tmp_path / "adapter", plugins=file)
    assert "method averaged@" in (tmp_path / "adapter/README.md").read_text()
    saved(file, file.read_text(), "X = 1")
    with pytest.raises(api.InputError, match="edited since"):
        api.export("best", results=store.path, to=tmp_path / "other", plugins=file)


def test_a_method_whose_model_is_no_sum_of_adapters_is_not_exported_as_one(store, tmp_path):
    halved = """
        from olora_ray import api
        from olora_ray.methods.seqlora import SeqLoRA

        @api.method("halved")
        class Halved(SeqLoRA):
            def restore(self, history):
                super().restore([state | {"scale": state["scale"] / 2} for state in history])
    """
    file = saved(tmp_path / "a.py", halved)
    store("train --tasks CB --method halved", "--plugin", file)
    with pytest.raises(api.InputError, match="not the sum of LoRA adapters"):
        api.export("best", results=store.path, to=tmp_path / "adapter", plugins=file)


def test_a_strategy_searches_a_constraints_whole_number(store, no_report, tmp_path):
    plugin = saved(tmp_path / "mine.py", PENALTY, STRATEGY)
    space = saved(tmp_path / "space.yaml", "constraint: mine\npower: {linear: [1, 4]}")
    flags = "--plugin", plugin, "--space", space, "--set", "corner=0.7"
    output = store("tune --tasks CB,RTE --strategy corners --confirm 0", *flags)
    runs = store.table("runs").sort_values("trial")
    assert runs.label.tolist() == ["published", "sample", "sample"]
    assert runs.power.tolist()[1:] == [1, 3]
    assert set(runs.corner) == {0.7}
    assert "corner=" not in re.search("Replay it: (.*)", output)[1]


def test_a_metric_scores_a_task_and_changing_it_trains_nothing(store, tmp_path):
    files = {"mine/train.csv": ROWS, "mine/test.csv": ROWS.replace("row", "new")}
    data = folder_of(tmp_path / "data", files | {"mine.yaml": "metric: half"})
    plugin = saved(tmp_path / "metric.py", METRIC)
    for floor in (0.5, 0.25):
        flags = "--data", data, "--plugin", plugin, "--set", f"floor={floor}"
        store("train --tasks mine --set learning_rate=1e-9", *flags)
    assert len(list(store.path.glob("stages/*"))) == 1
    scores = store.table("scores").merge(store.table("runs")).query("split == 'test'")
    answers = store.table("answers").groupby("eval_id")
    assert len(scores) == 2
    for row in scores.itertuples():
        own = answers.get_group(row.eval_id)
        assert own.prediction.notna().all()
        assert set(own.score[~own.correct]) == {row.floor}
        assert (row.metric, row.accuracy) == ("half", pytest.approx(100 * own.score.mean()))
    said = api.predict("best", data / "mine/test.csv", results=store.path, plugins=plugin)
    share = (said.rows.prediction == said.rows.label).mean()
    assert said.accuracy == pytest.approx(25 + 75 * share)
