import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.data import derived_names
from olora_ray.data.derived import WithDerivedTasks
from olora_ray.data.orders import Order
from olora_ray.data.prompts import prompt
from olora_ray.data.sources import Generated
from olora_ray.data.tokens import tokenise
from olora_ray.settings.declarations import PromptSettings
from olora_ray.testing import tiny
from olora_ray.utils.errors import InputError

SOURCE = WithDerivedTasks(Generated())


def tokens(name, part="train", **settings):
    rows = SOURCE.rows(name, part)[:40]
    return tokenise(SOURCE.task(name), rows, tiny.TOKENIZER, PromptSettings(**settings))


@settings(max_examples=30, derandomize=True)
@given(st.text(min_size=1), st.sampled_from(["split", "permuted"]), st.integers(1, 50))
def test_an_order_goes_by_the_name_of_its_stream(origin, kind, count):
    members = derived_names.expanded(name := f"{origin}:{kind}{count}")
    assert len(set(members)) == count
    assert {derived_names.derivation(task).origin for task in members} == {origin}
    assert Order.of(members).name == name


@pytest.mark.parametrize("part", ["train", "test"])
def test_a_split_gives_every_row_to_one_task_and_all_tasks_one_prompt(part):
    names = derived_names.expanded("dbpedia:split2")
    rows = [SOURCE.rows(name, part) for name in names]
    assert sorted(rows[0] + rows[1]) == SOURCE.rows("dbpedia", part)
    assert [{row.label for row in own} for own in rows] == [
        {"Company", "Artist"},
        {"Film", "Science"},
    ]
    assert len({prompt(SOURCE.task(name), "text") for name in [*names, "dbpedia"]}) == 1


@pytest.mark.parametrize("limit", [512, None])
def test_a_permutation_is_one_to_one_and_touches_only_the_rows_own_text(limit):
    plain = tokens("agnews")
    limit = limit or len(plain.template(0)) + 9
    plain, first, again, second = (
        tokens(name, max_source_tokens=limit)
        for name in ("agnews", "agnews:perm1", "agnews:perm1", "agnews:perm2")
    )
    assert first.id == again.id
    assert len({plain.id, first.id, second.id}) == 3
    assert first.answers == plain.answers
    pairs = set()
    for ours, theirs in (
        (plain, first),
        (tokens("agnews", "test"), tokens("agnews:perm1", "test")),
    ):
        for row in range(len(ours)):
            np.testing.assert_array_equal(ours.template(row), theirs.template(row))
            pairs |= set(zip(ours.passage(row), theirs.passage(row), strict=True))
    before, after = map(set, zip(*pairs, strict=True))
    assert len(before) == len(after) == len(pairs) > 20
    assert not after & set(tiny.TOKENIZER.all_special_ids)


def test_a_span_holds_the_rows_text_and_nothing_else():
    examples = tokens("agnews")
    texts = [tiny.TOKENIZER.decode(examples.passage(row)) for row in range(len(examples))]
    assert texts == [row.text for row in SOURCE.rows("agnews", "train")[:40]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dbpedia:1of3", "4 labels, so it cannot be split into 3"),
        ("dbpedia:3of2", "groups are 1 to 2"),
        ("dbpedai:perm1", "dbpedia"),
        ("dbpedia:perm0", "no task"),
    ],
)
def test_a_member_that_cannot_be_made_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        SOURCE.find(name, "--tasks")


def test_letter_case_does_not_matter():
    assert SOURCE.find("DBPedia:1OF2", "--tasks") == "dbpedia:1of2"
