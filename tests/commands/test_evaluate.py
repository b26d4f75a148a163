import json

import pytest

from olora_ray import analysis, api, evaluate


@pytest.mark.parametrize("method", ["olora", "pertaskft"])
def test_a_stored_run_is_scored_on_any_tasks_and_keeps_its_metrics(store, capsys, method):
    store(f"train --tasks CB,RTE --method {method}")
    before = analysis.load(store.path)
    flags = ["best", "--tasks", "cb,yelp", "--results", str(store.path), "--json"]
    assert evaluate.main(flags) == 0
    printed = {row["eval_task"]: row for row in json.loads(capsys.readouterr().out)["scores"]}
    (own,) = before.scores.query("position == 2 and eval_task == 'CB' and split == 'test'").accuracy
    assert printed["CB"]["accuracy"] == pytest.approx(own)

    earlier = api.evaluate(
        "best", tasks="yelp", position=1, settings={"test_rows": 5}, results=store.path
    )
    assert evaluate.main(flags) == 0  # It adds nothing a second time.
    after = analysis.load(store.path)
    added = analysis.evaluated(after)
    assert sorted(zip(added.position, added.eval_task, added.examples, strict=True)) == [
        *((1, "yelp", 5), (2, "CB", 12), (2, "yelp", 12))
    ]
    assert len(after.details("answers", earlier)) == 5
    assert analysis.run_metrics(after).equals(analysis.run_metrics(before))


def test_evaluate_refuses_what_it_cannot_do(store):
    store("train --tasks CB")
    with pytest.raises(api.InputError, match="Did you mean yelp"):
        api.evaluate("best", tasks="yelb", results=store.path)
    with pytest.raises(api.InputError, match="there is no setting 'rank'"):
        api.evaluate("best", tasks="yelp", settings={"rank": 2}, results=store.path)
    next(store.path.glob("stages/*/record.json")).unlink()
    with pytest.raises(api.StudyError, match=r"record\.json is missing or damaged"):
        api.evaluate("best", tasks="yelp", results=store.path)
