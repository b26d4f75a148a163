"""No passage of a user's task is both trained and tested on."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.data.overlap import separate
from olora_ray.data.sources import open_source
from olora_ray.data.tasks import Row, Task
from olora_ray.utils.errors import InputError
from tests.data.folders import authors_task, folder_of, own_task


def rows_of(stories, question="why"):
    return [{"context": f"long story {n}", "question": question, "answers": "so"} for n in stories]


def sizes(source):
    tested = len(source.rows("t", "test")) if source.has_test("t") else 0
    return len(source.rows("t", "train")), tested, source.overlap_rows("t")


@pytest.mark.parametrize(
    ("test", "yaml", "expected"),
    [
        (rows_of(range(10, 14)), None, (10, 4, 0)),
        (rows_of(range(7, 11), "how"), None, (7, 4, 3)),
        (rows_of(range(12)), None, (10, 2, 10)),
        (rows_of(range(10)), None, (10, 0, 10)),
        (rows_of(range(7, 11)), "overlap: drop_test", (10, 1, 3)),
        (rows_of(range(7, 11)), "overlap: keep", (10, 4, None)),
    ],
)
def test_shared_passages_leave_one_side_and_are_counted(tmp_path, test, yaml, expected):
    assert sizes(own_task(tmp_path, rows_of(range(10)), yaml, test=test)) == expected


def test_new_questions_on_all_the_same_passages_are_refused(tmp_path):
    source = own_task(tmp_path, rows_of(range(10)), test=rows_of(range(10), "how"))
    with pytest.raises(InputError, match=r"(?s)'long story 0'.*`overlap: keep`"):
        source.rows("t", "train")


def test_one_instruction_for_all_rows_is_no_shared_passage(tmp_path):
    rows = [{"instruction": "Say it once more.", "input": n, "output": n} for n in range(9)]
    assert sizes(own_task(tmp_path, rows[:6], test=rows[6:])) == (6, 3, 0)


@pytest.mark.parametrize(("name", "left_out"), [("IMDB", None), ("books", 1)])
def test_only_a_published_task_keeps_its_split_and_its_scorer(tmp_path, name, left_out):
    files = authors_task(f"SC/{name}", labels=("1", "2"))
    files[f"SC/{name}/test.json"][0]["sentence"] = "Train  0"
    source = open_source(folder_of(tmp_path, files))
    assert source.overlap_rows(name) == left_out
    assert len(source.rows(name, "train")) == 2 - (left_out or 0)
    assert source.task(name).unicode == (name == "books")


some_rows = st.lists(st.integers(0, 12), min_size=1).map(
    lambda numbers: [Row(index, f"text {n}", "x") for index, n in enumerate(numbers)]
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(some_rows, some_rows)
def test_the_sides_share_nothing_and_lose_only_what_they_shared(train, test):
    parts = separate(Task("t", ""), train, test, "auto")
    trained, tested = ({row.text for row in rows} for rows in (parts.train, parts.test))
    assert trained and not trained & tested
    assert trained | tested == {row.text for row in train + test}
    assert len(parts.train + parts.test) + parts.left_out == len(train + test)
