"""Rows are found in shards and in saved datasets."""

import datasets
import pytest

from olora_ray.data.sources import open_source
from olora_ray.utils.errors import InputError
from tests.data.folders import folder_of


def sharded(tmp_path, names, yaml=None):
    files = {name: f"text,label\nrow {n},{'ab'[n % 2]}\n" for n, name in enumerate(names)}
    return open_source(folder_of(tmp_path, files | ({"t.yaml": yaml} if yaml else {})))


def texts(source, part="train"):
    return [row.text for row in source.rows("t", part)]


@pytest.mark.parametrize(
    ("pattern", "yaml"),
    [
        ("t/train-{:05}-of-00011.csv", None),
        ("t/data/train-{:05}-of-00011-3fa9.csv", None),
        ("t/train_{}.csv", None),
        ("t/train/part{}.csv", None),
        ("raw [1]/x{}.csv", 'train: "raw [1]/x*.csv"'),
        ("raw/x{}.csv", "train: raw"),
    ],
)
def test_shards_are_read_in_the_sequence_of_their_numbers(tmp_path, pattern, yaml):
    source = sharded(tmp_path, map(pattern.format, range(11)), yaml)
    assert texts(source) == [f"row {n}" for n in range(11)]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (
            ["t/train-0-of-3.csv", "t/train-2-of-3.csv"],
            "one of 3 shards, but its folder has only 2",
        ),
        (["t/train_100.csv", "t/train_1000.csv"], "both hold train rows"),
    ],
)
def test_files_that_are_not_all_the_shards_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        texts(sharded(tmp_path, names))
    assert len(texts(sharded(tmp_path, names, "train: t/train*"))) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [("text,label\nc,a\n ,b\n", r"train-1\.csv, line 3"), ("text,tag\nc,a\n", "the same header")],
)
def test_a_bad_shard_is_named(tmp_path, content, cause):
    source = sharded(tmp_path, ["t/train-0.csv", "t/train-1.csv"])
    (tmp_path / "t/train-1.csv").write_text(content)
    with pytest.raises(InputError, match=cause):
        texts(source)


@pytest.mark.parametrize("yaml", [None, "dataset: saved"])
@pytest.mark.parametrize("has_splits", [False, True])
def test_a_saved_dataset_is_read(tmp_path, yaml, has_splits):
    def split(name):
        rows = datasets.Dataset.from_dict({"text": [f"{name} 0", f"{name} 1"], "label": [0, 1]})
        return rows.cast_column("label", datasets.ClassLabel(names=["no", "ok"]))

    splits = datasets.DatasetDict(train=split("train"), test=split("test"))
    (splits if has_splits else splits["train"]).save_to_disk(tmp_path / ("saved" if yaml else "t"))
    source = sharded(tmp_path, [], yaml and f"{yaml}\ntest: test")
    assert (texts(source), source.task("t").options) == (["train 0", "train 1"], ("no", "ok"))
    if has_splits:
        assert texts(source, "test") == ["test 0", "test 1"]
    else:
        with pytest.raises(InputError, match=r"does not exist|has no test rows"):
            texts(source, "test")
