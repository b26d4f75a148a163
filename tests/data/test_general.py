import json
from pathlib import Path

import datasets
import pytest

from olora_ray.data.benchmarks.general import General
from olora_ray.data.prompts import prompt
from olora_ray.data.tasks import Row
from olora_ray.utils.errors import InputError

SHARED = Path(__file__).parents[3] / "shared" / "general"
ASKED = {"subject": "world_history", "question": "When?", "choices": ["1", "2", "3", "4"]}
TEXT = (
    "The following are multiple choice questions (with answers) about world history.\n\n"
    "When?\nA. 1\nB. 2\nC. 3\nD. 4\nAnswer:"
)


def read(folder, name, rows, part="test"):
    (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return General(folder).rows(name, part)


@pytest.mark.parametrize(
    "row",
    [
        ASKED | {"answer": 2},
        ASKED | {"answer": "c"},
        {"Subject": "world_history", "Input": TEXT, "Output": "C"},
    ],
)
def test_every_form_of_a_question_gives_the_usual_zero_shot_prompt(tmp_path, row):
    [question] = read(tmp_path, "mmlu", [row])
    source = General(tmp_path)
    assert (prompt(source.task("mmlu"), question.text), question.label) == (TEXT, "C")
    assert question.text[slice(*source.task("mmlu").passage_span(question.text))] == "When?"
    assert source.subjects("mmlu") == ["world_history"]


def test_a_parquet_file_with_the_hubs_types_is_read(tmp_path):
    rows = datasets.Dataset.from_list([ASKED | {"answer": 2}])
    rows = rows.cast_column("answer", datasets.ClassLabel(names=list("ABCD")))
    rows.to_parquet(tmp_path / "MMLU-test.parquet")
    assert [row.label for row in General(tmp_path).rows("mmlu", "test")] == ["C"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ASKED | {"answer": 4}, "line 1: the answer is '4'"),
        (ASKED | {"answer": 0, "choices": ["1"]}, "list of four"),
        (ASKED, "no column 'answer'"),
        ({"input": TEXT, "output": "A"}, "no column 'subject'"),
    ],
)
def test_a_bad_question_is_refused(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"mmlu.jsonl.*{cause}"):
        read(tmp_path, "mmlu", [row])


def test_an_instruction_without_an_output_is_passed_over(tmp_path):
    rows = [{"instruction": "Add.", "input": "1 2", "output": answer} for answer in ("", "3")]
    assert read(tmp_path, "alpaca", rows, "train") == [Row(1, "Add.\n1 2", "3")]


@pytest.mark.skipif(not SHARED.exists(), reason="the real rows are not at hand")
def test_the_real_rows_are_read():
    source = General(SHARED)
    assert (len(source.rows("mmlu", "test")), len(set(source.subjects("mmlu")))) == (1531, 57)
    assert len(source.rows("alpaca", "train")) == 400
