import csv
import io
import json
import re
from importlib import import_module

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from olora_ray.data.metrics import matches
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import Generated

TRAIN = "train --tasks dbpedia,yelp,agnews --set rank=[2,8,4] --set lambda1=0.5"


@pytest.fixture
def trained(store):
    store(TRAIN, quick=False)
    return store


def call(store, command, *flags, status=0):
    flags = [*map(str, flags), "--results", str(store.path)]
    ended = import_module(f"olora_ray.{command}").main(flags)
    output = store.capsys.readouterr()
    assert ended == status, output
    return output


def stored_answers(store, position):
    """By task: whether each test row was answered rightly."""
    cells = store.table("scores").query("position == @position and split == 'test'")
    answers = store.table("answers").merge(cells[["stage_id", "eval_id"]])
    return {
        task: rows.set_index("example_id").correct for task, rows in answers.groupby("eval_task")
    }


def assert_reproduces(store, model, tokenizer, position):
    source, stored = Generated(), stored_answers(store, position)
    assert len(stored) == position
    for task, correct in stored.items():
        rows = [source.rows(task, "test")[index] for index in correct.index]
        prompts = [prompt(source.task(task), row.text, True) for row in rows]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        tokens = model.generate(**inputs, max_new_tokens=10)
        said = tokenizer.batch_decode(tokens, skip_special_tokens=True)
        assert [matches(text, row.label) for text, row in zip(said, rows, strict=True)] == list(
            correct
        )
    assert 0.5 < correct.mean() < 1, "an untrained or a perfect model would prove little"


def assert_predicts_the_stored_answers(store, tmp_path):
    stored = stored_answers(store, 2)
    rows = [
        {"task": task, "text": row.text, "label": row.label}
        for task, correct in stored.items()
        for row in map(Generated().rows(task, "test").__getitem__, correct.index)
    ]
    (file := tmp_path / "rows.json").write_text(json.dumps(rows))
    said = csv.DictReader(io.StringIO(call(store, "predict", "best", file).out))
    expected = [right for correct in stored.values() for right in correct]
    assert [row["prediction"] == row["label"] for row in said] == expected
    assert any(expected)


@pytest.mark.parametrize(("position", "rank"), [(2, 10), (3, 14)])
def test_stock_peft_reproduces_every_stored_answer(trained, tmp_path, position, rank):
    call(trained, "export", "best", "--to", folder := tmp_path / "out", "--position", position)
    config = json.loads((folder / "adapter_config.json").read_text())
    assert config["r"] == rank
    base = config["base_model_name_or_path"]
    model = PeftModel.from_pretrained(AutoModelForSeq2SeqLM.from_pretrained(base), folder)
    assert_reproduces(trained, model, AutoTokenizer.from_pretrained(base), position)


def test_a_merged_model_reproduces_every_stored_answer(trained, tmp_path):
    call(trained, "export", "best", "--to", folder := tmp_path / "out", "--merged")
    model = AutoModelForSeq2SeqLM.from_pretrained(folder)
    assert model.dtype == torch.float32
    assert_reproduces(trained, model, AutoTokenizer.from_pretrained(folder), 3)


@pytest.mark.parametrize("flags", [[], ["--merged"]])
def test_the_code_on_the_model_card_runs(trained, tmp_path, monkeypatch, flags):
    call(trained, "export", "best", "--to", folder := tmp_path / "out", *flags)
    card = (folder / "README.md").read_text()
    assert "generated stand-ins" in card
    assert len({file.stat().st_mode for file in folder.iterdir()}) == 1
    monkeypatch.chdir(folder)
    exec(re.search(r"(?s)```python\n(.*?)```", card)[1], {})
    assert trained.capsys.readouterr().out.strip() in Generated().task("agnews").options


def test_a_folder_in_use_is_left_alone(trained, tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    assert "is in use" in call(trained, "export", "best", "--to", tmp_path, status=2).err


def test_predict_gives_the_stored_answers_and_keeps_the_users_columns(trained, tmp_path):
    stored = stored_answers(trained, 3)
    rows = [
        {"note": "=1+1", "task": task.upper(), "text": row.text, "label": row.label}
        for task, correct in stored.items()
        for row in map(Generated().rows(task, "test").__getitem__, correct.index)
    ]
    (file := tmp_path / "rows.json").write_text(json.dumps(rows))
    output = call(trained, "predict", "best", file)
    said = list(csv.DictReader(io.StringIO(output.out)))
    expected = [right for correct in stored.values() for right in correct]
    assert [row["prediction"] == row["label"] for row in said] == expected
    assert {row["note"] for row in said} == {"'=1+1"}
    assert f"(generated tasks): {sum(expected)} of {len(rows)}" in output.err


def test_a_users_adapter_counts_as_an_earlier_task(store, tmp_path):
    store("train --tasks dbpedia", quick=False)
    call(store, "export", "best", "--to", adapter := tmp_path / "adapter")
    learned = stored_answers(store, 1)["dbpedia"]
    store.path = tmp_path / "continued"
    for lambda1 in (0, 5):
        flags = f"--init-adapter {adapter} --set matrix=transfer --set lambda1={lambda1}"
        store(f"train --tasks agnews,dbpedia {flags}", quick=False)
    assert stored_answers(store, 0)["dbpedia"].to_dict() == learned.to_dict()
    overlap = store.table("stages").query("position == 1").set_index("lambda1").overlap
    assert 0 < overlap[5] < overlap[0] / 2

    call(store, "export", "best", "--to", both := tmp_path / "both", "--position", 1)
    assert json.loads((both / "adapter_config.json").read_text())["r"] == 16
