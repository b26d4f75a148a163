import json
from dataclasses import asdict

import datasets
import pytest

from olora_ray.data.metrics import scorer_of
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import open_source
from olora_ray.data.tasks import Row, Task
from olora_ray.runs.evaluations import metric_of
from olora_ray.runs.settings import Settings
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of

ROWS = "text,label\nsweet,good\nsour,bad\n"


def own(tmp_path, yaml=None, train=ROWS, **others):
    files = {"pie/train.csv": train, **{f"pie/{k}.csv": text for k, text in others.items()}}
    return open_source(folder_of(tmp_path, files | ({"pie.yaml": yaml} if yaml else {})))


def labelled(*labels):
    return "text,label\n" + "".join(f"row {i},{label}\n" for i, label in enumerate(labels))


def test_a_folder_with_a_csv_file_needs_no_yaml(tmp_path):
    source = own(tmp_path, train="ID,Label,Text\n1,good ,sweet\n2,bad,sour\n")
    assert source.task_names() == ["pie"]
    assert not source.has_test("pie")
    assert source.rows("PIE", "train") == [Row(0, "sweet", "good"), Row(1, "sour", "bad")]
    expected = "Task:custom\nDataset:pie\nOption: bad, good \nsweet\nAnswer:"
    assert prompt(source.task("pie"), "sweet") == expected


def test_yaml_chooses_files_columns_and_label_names(tmp_path):
    yaml = """
        train: rows/a.jsonl
        test: rows/b.tsv
        text: [story, question]
        label: gold
        labels: {1: Yes, 0: No, 2: No}
        instruction: Is it so?
        family: QA
    """
    files = {
        "quiz.yml": yaml,
        "rows/a.jsonl": '{"question": "why", "story": "once upon a time", "gold": 2}',
        "rows/b.tsv": "story\tquestion\tgold\nthe end\twho\t1\n",
    }
    source = open_source(folder_of(tmp_path, files))
    task, [train], [test] = (
        source.task("quiz"),
        *(source.rows("quiz", p) for p in ("train", "test")),
    )
    assert (train.label, test.label) == ("No", "Yes")
    assert prompt(task, test.text) == (
        "Task:QA\nDataset:quiz\nIs it so?\nOption: Yes, No \nstory: the end\nquestion: who\nAnswer:"
    )
    assert Task(**json.loads(json.dumps(asdict(task)))) == task


@pytest.mark.parametrize(
    ("keys", "passage"),
    [
        ("text: [q, p (1)]", "a long\nstory"),
        ("text: [p (1), q]", "a long\nstory"),
        ("text: [p (1), q]\npassage: q", "why"),
    ],
)
def test_the_passage_is_the_longest_column_unless_named(tmp_path, keys, passage):
    source = own(tmp_path, keys, 'q,p (1),label\nwhy,"a long\r\nstory",a\nwho,another one,b\n')
    text = source.rows("pie", "train")[0].text
    assert text[slice(*source.task("pie").passage_span(text))] == passage


AWKWARD = ("NA", "None", "True", "01", "1.0", "null", "1e-3", "no")


@pytest.mark.parametrize(
    "yaml",
    [None, f"labels: [{', '.join(AWKWARD)}]"],
)
def test_labels_stay_as_typed(tmp_path, yaml):
    source = own(tmp_path, yaml, labelled(*AWKWARD))
    assert tuple(row.label for row in source.rows("pie", "train")) == AWKWARD
    assert set(source.task("pie").options) == set(AWKWARD)


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    source = own(tmp_path, train=labelled("caf\u00e9", "cafe\u0301", "tea"))
    assert source.task("pie").options == ("café", "tea")


def test_a_label_in_other_letter_case_is_the_listed_one(tmp_path):
    source = own(tmp_path, train=labelled("True", "False"), test=labelled("TRUE"))
    assert source.rows("pie", "test")[0].label == "True"


@pytest.mark.parametrize(("one", "other"), [("no", "no."), ("a", "A"), ("5", "５")])
def test_labels_that_scoring_confuses_are_refused_until_named(tmp_path, one, other):
    with pytest.raises(InputError, match="cannot be told apart"):
        own(tmp_path, train=labelled(one, other)).task("pie")
    source = own(tmp_path, f"labels: {{{one}: up, {other}: down}}", labelled(one, other))
    assert [row.label for row in source.rows("pie", "train")] == ["up", "down"]


def test_the_task_is_known_without_reading_a_test_row(tmp_path):
    source = own(tmp_path, test='"not a table')
    assert source.has_test("pie")
    assert source.task("pie").options == ("bad", "good")
    assert len(source.rows("pie", "train")) == 2


@pytest.mark.parametrize("yaml", ["family: f", "answers: text"])
@pytest.mark.parametrize(("one", "other"), [("+1", "-1"), ("C", "C++"), ("1.0", "10"), ("A", "A-")])
def test_a_task_tells_signs_points_and_symbols_apart(tmp_path, yaml, one, other):
    score = scorer_of(metric_of(own(tmp_path, yaml, labelled(one, other)).task("pie"), Settings()))
    assert (score(one, one), score(other, other), score(one, other)) == (1, 1, 0)


def test_the_ascii_scorer_can_be_asked_for(tmp_path):
    task = own(tmp_path, "answers: text\nscorer: ascii", labelled("5", "-5")).task("pie")
    assert scorer_of(metric_of(task, Settings()))("5", "-5")
    assert "unicode" not in task.record()


def test_a_dataset_is_loaded_by_its_splits(tmp_path, monkeypatch):
    """A dataset's folder goes through `load_dataset` as its Hub id would."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    features = {"words": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "ok"])}
    for split, labels in {"train": [1, 0], "validation": [0, 0], "test": [-1, -1]}.items():
        rows = {"words": [f"{split} 1", f"{split} 2"], "label": labels}
        file = tmp_path / "copy" / "data" / f"{split}-00000-of-00001.parquet"
        datasets.Dataset.from_dict(rows, datasets.Features(features)).to_parquet(file)

    def source(test):
        yaml = f"dataset: copy\ntext: words\n{test}"
        return open_source(folder_of(tmp_path, {"hub.yaml": yaml}))

    assert source("").rows("hub", "train") == [Row(0, "train 1", "ok"), Row(1, "train 2", "no")]
    assert not source("").has_test("hub")
    assert source("test: validation").rows("hub", "test")[0] == Row(0, "validation 1", "no")
    with pytest.raises(
        InputError, match=r"(?s)split test of copy has no answers.*`test: validation`"
    ):
        source("test: test").rows("hub", "test")
    with pytest.raises(InputError, match=r"split dev of copy cannot be loaded.*validation"):
        source("test: dev").rows("hub", "test")


@pytest.mark.parametrize(
    ("yaml", "train", "cause"),
    [
        ("lables: [a, b]", ROWS, "Did you mean labels?"),
        ("labels: good, bad", ROWS, "must be a list such as"),
        ("labels: [good, baad]", ROWS, "line 3: label 'bad' is not among.*Did you mean baad"),
        ("labels: {good: '+', bad: x}\nscorer: ascii", ROWS, "not all punctuation"),
        ("answers: free", ROWS, "'labels' or 'text'"),
        ("answers: text\nlabels: [a, b]", ROWS, "no effect"),
        ("config: en", ROWS, "no effect without dataset"),
        ("text: [text, Label]", ROWS, "both text and label"),
        ("passage: story", ROWS, "one of the text columns"),
        ("text: []", ROWS, "text cannot be"),
        ("train: gone.csv", ROWS, "gone.csv is not a file"),
        ("text: !!python/object/apply:os.getcwd []", ROWS, "text cannot be|not valid YAML"),
        ("where: {part: a}", ROWS, "where names the column 'part'"),
        ("where: {text: a}", ROWS, "no rows that `where`"),
        ("choices: c\nanswers: text", ROWS, "the answer is a letter"),
        ("train: pie/x*.csv", ROWS, "no file of rows there"),
        (None, "text,label\na,\nb,\n", "has no answers"),
        (None, labelled("['a']", "['b']"), "looks like a list.*`answers: text`"),
        (None, labelled(*["good", "bad"] * 11, "goood"), "line 24: .* misspelling of 'good'"),
        (None, "text,label\na,0.1\nb,0.2\nTotal,0.3\n", "line 4: '0.3' is the sum.*Delete"),
        ("- a list", ROWS, "key: value"),
        (None, "review,label\na,b\n", "no column 'text'.*review"),
        (None, "1,a\n2,b\n", "For a file with no header, `columns"),
        ("prompt: Say it", ROWS, "must have {text} once"),
        (None, "text,label\na,x\nb\n", "line 3: column 'label' is empty"),
        (None, "text,label\na,x\n ,y\n", "line 3: column 'text' is empty"),
        (None, labelled("same", "same"), "2 to 1,000 different labels, not 1"),
        pytest.param(None, labelled(*range(1001)), "not 1,001.*answers: text", id="many"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(tmp_path, yaml, train, cause):
    with pytest.raises(InputError, match=f"(?s){cause}"):
        own(tmp_path, yaml, train).rows("pie", "train")


@pytest.mark.parametrize("last", ["Total,0", "c,1"])
def test_a_last_row_that_only_resembles_totals_is_kept(tmp_path, last):
    assert len(own(tmp_path, None, f"text,label\na,0\nb,1\n{last}\n").rows("pie", "train")) == 3


def test_a_test_label_that_training_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"test.csv, line 2: label 'meh' is not among"):
        own(tmp_path, test=labelled("meh")).rows("pie", "test")


def test_two_files_for_one_part_are_refused(tmp_path):
    source = open_source(folder_of(tmp_path, {"pie/train.csv": ROWS, "pie/Train.tsv": ROWS}))
    with pytest.raises(InputError, match="both hold train rows"):
        source.task("pie")
