"""The layouts that other tools save load as they are."""

import json

import pytest

from olora_ray.data.benchmarks import superni
from olora_ray.data.benchmarks.download import blob_id
from olora_ray.data.orders import Order
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import open_source
from olora_ray.data.tasks import Row
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of, lines
from tests.findings.pages import ROOT

SHARED = ROOT.parent / "shared"
INSTANCES = {
    "Definition": ["Name the {text}.", "unused"],
    "Instances": [
        {"input": "purr", "output": ["cat", "kitten"]},
        {"input": "bark", "output": "dog"},
    ],
}
PETS = [Row(0, "purr", "cat"), Row(1, "bark", "dog")]


def task_of(tmp_path, name, content, yaml=None):
    files = {f"t/{name}": content} | ({"t.yaml": yaml} if yaml else {})
    source = open_source(folder_of(tmp_path, files))
    return source.task("t"), source.rows("t", "train")


def turns(*texts, keys=("role", "content"), roles=("user", "assistant")):
    return [dict(zip(keys, (roles[n % 2], text), strict=True)) for n, text in enumerate(texts)]


@pytest.mark.parametrize("yaml", [None, "text: input\nlabel: output"])
def test_superni_has_its_own_prompt_and_metric(tmp_path, yaml):
    task, rows = task_of(tmp_path, "train.json", INSTANCES, yaml)
    assert rows == [Row(0, "purr", "cat", ("kitten",)), PETS[1]]
    assert (task.metric, task.options) == ("rouge_l", ())
    assert prompt(task, "moo") == (
        "Definition: Name the {text}.\n\nNow complete the following example -\nInput: moo\nOutput: "
    )


def test_sapts_long_sequence_has_its_prompt_and_exact_match(tmp_path):
    task, _ = task_of(tmp_path / "Long_Sequence", "train.json", INSTANCES)
    assert (prompt(task, "moo"), task.metric) == ("Name the {text}.\nmoo\nOutput: ", "exact")


@pytest.mark.parametrize(
    "row",
    [
        lambda q, a: {"prompt": q, "answer": a},
        lambda q, a: {"prompt": turns(q), "completion": turns(q, a)[1:]},
        lambda q, a: {"messages": turns(q, a)},
        lambda q, a: {"messages": turns([{"type": "text", "text": q}], a, "thanks")},
        lambda q, a: {"conversations": turns(q, a, keys=("from", "value"), roles=("human", "gpt"))},
        turns,
    ],
)
@pytest.mark.parametrize("name", ["train.json", "train.jsonl"])
def test_whole_prompts_and_chats_are_taken_as_they_are(tmp_path, row, name):
    rows = [row(pet.text, pet.label) for pet in PETS]
    task, found = task_of(tmp_path, name, lines(rows) if name.endswith("l") else rows)
    assert (found, prompt(task, "moo"), task.metric) == (PETS, "moo", "exact")


def test_earlier_turns_are_the_text_and_long_answers_get_rouge(tmp_path):
    chat = [{"role": "system", "content": "Be kind."}, *turns("a", "b", "c", "one two three four")]
    task, [row] = task_of(tmp_path, "train.jsonl", lines([{"messages": chat}]))
    assert row.text == "system: Be kind.\nuser: a\nassistant: b\nuser: c"
    assert [turn.role for turn in row.turns] == ["system", "user", "assistant", "user"]
    assert (row.label, task.metric) == ("one two three four", "rouge_l")


def test_a_nested_field_is_never_its_json(tmp_path):
    row = {"context": {"title": "T", "facts": ["a", 1]}, "question": "why"}
    row |= {"answers": {"text": ["so", "thus"], "answer_start": [0, 4]}}
    _, [found] = task_of(tmp_path, "train.jsonl", lines([row]))
    assert found == Row(0, "context: title: T\nfacts: a\n1\nquestion: why", "so", ("thus",))
    with pytest.raises(InputError, match="line 2: an answer must be text or a list of texts"):
        task_of(tmp_path, "train.jsonl", lines([row, row | {"answers": {"a": 1}}]))
    with pytest.raises(InputError, match="line 1: column 'messages' has no question and answer"):
        task_of(tmp_path, "train.jsonl", lines([{"messages": turns("only this")}]))


def test_a_task_file_names_the_columns_of_a_file_without_a_header(tmp_path):
    yaml = "columns: [label, title, text]\nignore: title\nlabels: {1: cat, 2: dog}"
    assert task_of(tmp_path, "train.csv", '"1","A","purr"\n"2","B","bark"\n', yaml)[1] == PETS


def test_supernis_orders_hold_its_tasks_and_go_by_their_names():
    for name, tasks in superni.ORDERS.items():
        assert (Order.of(tasks).name, len(set(tasks))) == (name, 15)
    assert [tasks[0][:8] for tasks in superni.ORDERS.values()] == ["task1572", "task748_"]


@pytest.mark.skipif(not (SHARED / "SuperNI").is_dir(), reason="no copy of SuperNI")
def test_the_real_superni_loads_whole():
    source = open_source(SHARED / "SuperNI")
    for name in superni.TASKS:
        for part in ("train", "test"):
            content = (SHARED / "SuperNI" / name / f"{part}.json").read_bytes()
            assert blob_id(content) == superni.TASKS[name][part]
            answered = [row for row in json.loads(content)["Instances"] if any(row["output"])]
            assert len(source.rows(name, part)) == len(answered)
