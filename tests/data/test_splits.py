from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.data.splits import carve, leaked, sample
from olora_ray.data.tasks import Row
from olora_ray.utils.errors import InputError

FREE_TEXT = BENCHMARK["MultiRC"]
TASK = replace(FREE_TEXT, options=("a", "b", "c"))
quick = settings(derandomize=True, max_examples=60, deadline=None)


def rows_of(pairs):
    return [
        Row(i, f"paragraph: story {story}\nquestion: number {i}", label)
        for i, (story, label) in enumerate(pairs)
    ]


def stories(rows):
    return {row.text.partition("\n")[0] for row in rows}


any_rows = st.lists(
    st.tuples(st.integers(0, 60), st.sampled_from("aaabbc")), min_size=2, max_size=120
).map(rows_of)
counts = st.integers(1, 50)


def carved(rows, train_rows, validation_rows):
    assume(len(stories(rows)) > max(len(rows) // 5, 1))
    return carve(TASK, rows, train_rows, validation_rows)


def assert_stratified(part, rows):
    for label, count in Counter(row.label for row in rows).items():
        assert abs(sum(row.label == label for row in part) - count * len(part) / len(rows)) < 1


@quick
@given(any_rows, st.none() | counts, counts)
def test_no_passage_is_on_both_sides_and_no_row_is_wasted(rows, train_rows, validation_rows):
    train, validation = carved(rows, train_rows, validation_rows)
    assert not stories(train) & stories(validation)
    assert len(set(train + validation) & set(rows)) == len(train + validation)
    assert len(validation) == max(min(validation_rows, len(rows) // 5), 1)
    free = sum(not stories([row]) & stories(validation) for row in rows)
    assert len(train) == min(train_rows or free, free)
    assert_stratified(validation, rows)


@quick
@given(any_rows, counts, counts, st.randoms())
def test_the_sequence_of_rows_has_no_say(rows, train_rows, validation_rows, random):
    shuffled = random.sample(rows, len(rows))
    assert carved(shuffled, train_rows, validation_rows) == carved(
        rows, train_rows, validation_rows
    )
    assert sample(shuffled, train_rows) == sample(rows, train_rows)


@quick
@given(any_rows, counts, counts)
def test_validation_rows_do_not_move_with_the_training_size(rows, train_rows, validation_rows):
    assert carved(rows, train_rows, validation_rows)[1] == carved(rows, None, validation_rows)[1]


@quick
@given(any_rows, st.none() | counts)
def test_a_sample_is_stratified(rows, count):
    part = sample(rows, count)
    assert len(set(part) & set(rows)) == len(part) == min(count or len(rows), len(rows))
    assert_stratified(part, rows)


@pytest.mark.parametrize("task", [TASK, FREE_TEXT])
def test_rows_that_share_passages_are_held_out_together(task):
    rows = rows_of((i // 5, "ab"[i % 2] if task.options else str(i)) for i in range(2000))
    train, validation = carve(task, rows, None, 400)
    assert len(validation) == 400
    assert len(train) >= 1550


@pytest.mark.parametrize("task", [TASK, FREE_TEXT], ids=["labelled", "free text"])
@pytest.mark.parametrize("passages", [1, 7, 50])
def test_with_0_validation_rows_every_row_is_trained_on(task, passages):
    rows = rows_of((i % passages, "abc"[i % 3] if task.options else str(i)) for i in range(50))
    train, validation = carve(task, rows, None, 0)
    assert (sorted(train), validation) == (rows, [])
    train, validation = carve(task, rows, 20, 0)
    assert (len(set(train)), validation) == (20, [])


def test_free_text_answers_are_sampled_from_all_of_the_alphabet():
    rows = rows_of((i, f"{i:04}") for i in range(1000))
    for part in (*carve(FREE_TEXT, rows, 100, 100), sample(rows, 100)):
        assert 30 < sum(row.label < "0500" for row in part) < 70


def test_one_passage_cannot_be_split():
    with pytest.raises(InputError, match="too few different passages"):
        carve(TASK, rows_of([(1, "a"), (1, "b")]), None, 1)


def test_leaks_are_counted_in_test_rows_whatever_their_case_spacing_or_label():
    train = [Row(0, "A b", "x"), Row(1, "c", "x")]
    assert leaked(train, [Row(0, "a  b ", "y"), Row(1, "A b", "x"), Row(2, "ab", "x")]) == 2
