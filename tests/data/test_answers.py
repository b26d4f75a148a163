"""Which answers count, whether they are labels, and the metric that they get."""

import pytest

from olora_ray.utils.errors import InputError
from tests.data.folders import offered, own_task


def rows_of(answers, text="text", label="label"):
    return [{text: f"row {n}", label: answer} for n, answer in enumerate(answers)]


@pytest.mark.parametrize(
    "columns", [("text", "label"), ("question", "answer"), ("input", "output")]
)
@pytest.mark.parametrize(
    ("answers", "metric"),
    [
        ([f"the answer here is {word}" for word in ("yes", "no")] * 5, "exact"),
        ([f"parcel {n} came two days late" for n in range(10)], "rouge_l"),
        ([f"第{n}个包裹晚到了两天才送来" for n in range(10)], "rouge_l"),
        ([f"第{n}个" for n in range(10)], "exact"),
    ],
)
def test_the_metric_follows_the_answers(tmp_path, caplog, columns, answers, metric):
    assert own_task(tmp_path, rows_of(answers, *columns)).task("t").metric == metric
    assert not caplog.text


def test_test_answers_in_another_script_are_read_by_the_scorer(tmp_path):
    train = rows_of(["cat", "dog"], "input", "output")
    assert not own_task(tmp_path, train).task("t").unicode
    assert own_task(tmp_path, train, test=[{"input": "x", "output": "кот"}]).task("t").unicode


@pytest.mark.parametrize(
    ("labels", "mark"), [("ab", ""), ("ab", None), (["yes", "no"], "-"), ([0, 1, 2], -1)]
)
def test_unlabelled_rows_are_left_out_and_counted(tmp_path, caplog, labels, mark):
    source = own_task(tmp_path, rows_of([mark, *labels]))
    assert [row.id for row in source.rows("t", "train")] == list(range(1, len(labels) + 1))
    assert set(source.task("t").options) == set(map(str, labels))
    assert f"left out 1 of {len(labels) + 1} train rows" in caplog.text


def test_minus_1_is_a_label_where_it_is_as_common_as_0_and_1(tmp_path):
    assert own_task(tmp_path, rows_of([-1, 0, 1] * 3)).task("t").options == ("-1", "0", "1")


@pytest.mark.parametrize("mark", ["NaN", "#N/A", "NULL", "None", "-1"])
def test_a_probable_blank_is_refused_until_it_is_listed_or_left_out(tmp_path, mark):
    rows = rows_of([*"01" * 5, mark, mark])
    with pytest.raises(InputError, match=f"line 11: the answer '{mark}'") as error:
        own_task(tmp_path, rows).task("t")
    assert own_task(tmp_path, rows, offered(error)).task("t").options == ("0", "1")
    assert mark in own_task(tmp_path, rows, str(error.value).split("`")[-2]).task("t").options


@pytest.mark.parametrize("mark", ["NaN", "#DIV/0!", "n/a"])
def test_a_probable_blank_in_free_text_is_refused_until_it_is_meant(tmp_path, mark):
    rows = rows_of(["1", mark, "2"], "question", "answer")
    with pytest.raises(InputError, match=r"`missing: \[\]`"):
        own_task(tmp_path, rows).task("t")
    assert own_task(tmp_path, rows, "missing: []").rows("t", "train")[1].label == mark


def test_labels_that_score_alike_are_refused_with_the_mapping_that_merges_them(tmp_path):
    rows = rows_of(["Yes", "yes.", "no"])
    with pytest.raises(InputError, match="cannot be told apart") as error:
        own_task(tmp_path, rows).task("t")
    assert own_task(tmp_path, rows, offered(error)).task("t").options == ("Yes", "no")


@pytest.mark.parametrize("header", [",text,label", "\ufeff,Text,LABEL"])
def test_a_repeated_header_is_skipped(tmp_path, header):
    source = own_task(tmp_path, f",text,label\n0,a,x\n{header}\n0,b,y\n")
    assert [row.text for row in source.rows("t", "train")] == ["a", "b"]
    assert source.task("t").options == ("x", "y")


@pytest.mark.parametrize("hidden", [{}, {"label": -1}, {"label": None}])
def test_the_validation_file_is_offered_for_test_rows_without_answers(tmp_path, hidden):
    files = {"test": [{"text": "secret"} | hidden], "val": [{"text": "open", "label": 1}]}
    with pytest.raises(InputError, match=r"test\.jsonl has no answers") as error:
        own_task(tmp_path, rows_of([0, 1]), **files).rows("t", "test")
    assert offered(error) == "test: t/val.jsonl"
    assert own_task(tmp_path, rows_of([0, 1]), offered(error)).rows("t", "test")[0].text == "open"
