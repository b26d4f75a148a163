from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.methods import METHODS
from olora_ray.runs.schedules import published
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SPACES, names_in
from olora_ray.search.space.ranges import Span
from olora_ray.search.space.reading import read_space
from olora_ray.settings.declarations import SETTINGS
from olora_ray.utils.errors import InputError

ORDER = Order.of(ORDERS[1])  # dbpedia, amazon, yahoo, agnews
quick = settings(max_examples=50, derandomize=True, deadline=None)


@pytest.fixture
def read(tmp_path):
    def read(text, pinned=(), **given):
        (path := tmp_path / "my.yaml").write_text(text)
        return read_space(str(path), ORDER, Settings(**given).fitted(ORDER, ""), [*pinned, *given])

    return read


@quick
@given(unit=st.floats(0, 1), log=st.booleans(), zero=st.booleans())
def test_a_value_lies_in_its_range_and_leads_back_to_itself(unit, log, zero):
    span = Span(0.005, 50, log, zero)
    value = span.value(unit)
    assert 0.005 <= value <= 50 or (zero and value == 0)
    assert span.value(span.unit(value)) == value


@quick
@given(low=st.floats(1e-6, 1e3), width=st.floats(1e-4, 1e3), log=st.booleans())
def test_a_range_of_any_width_has_many_values(low, width, log):
    span = Span(low, low * (1 + width), log)
    values = {span.value(unit) for unit in np.linspace(0, 1, 200).tolist()}
    assert len(values) >= 20
    assert span.low <= min(values) < max(values) <= span.high


def test_values_keep_as_few_digits_as_their_range_allows():
    assert Span(0.99, 0.999, log=False).value(0.456) == 0.9941
    assert Span(0.005, 50, log=True).value(0.456) == 0.33


def test_whole_numbers_get_equal_shares():
    span = Span(1, 3, log=False, whole=True)
    counts = Counter(span.value((step + 0.5) / 300) for step in range(300))
    assert counts == {1: 100, 2: 100, 3: 100}
    assert [span.value(span.unit(value)) for value in counts] == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "is_inside"),
    [
        ({}, True),
        ({"lambda1": [1, 2, 2, 9]}, True),
        ({"lambda1": [1, 9, 2, 9]}, False),  # no ramp
        ({"lambda1": 11}, False),
        ({"rank": [2, 2, 1, 1]}, False),  # not constant
        ({"rank": 8}, False),
        ({"epochs": [2, 2, 2, 3]}, True),
        ({"epochs": [3, 2, 2, 3]}, False),
        ({"learning_rate": 0.1}, False),
        ({"constraint": "kfac"}, False),
        ({"matrix": "diagonal"}, True),
    ],
)
def test_a_space_contains_what_fits_its_ranges_shapes_and_fixed_values(read, change, is_inside):
    space = read(
        "lambda1: {log: [1, 10], shape: ramp}\nrank: {choice: [1, 2], shape: constant}\n"
        "epochs: 2\noverrides: {4: {epochs: {choice: [2, 3]}}}"
    )
    assert space.contains(space.settings({}).updated(change, "").fitted(ORDER, "")) == is_inside


@pytest.mark.parametrize("number", [4, 5, 6])
def test_the_space_of_an_order_holds_its_published_schedule(number):
    order = Order.of(ORDERS[number])
    base = Settings().updated(published(order), "").fitted(order, "")
    space = read_space(f"order{number}", order, base)
    assert len(space.dimensions()) == 45
    assert space.settings(space.locate(base)) == base


@pytest.mark.parametrize("name", names_in(SPACES))
@settings(quick, max_examples=10)
@given(data=st.data())
def test_every_point_of_a_shipped_space_is_a_valid_schedule(name, data):
    base = Settings(method=name if name in METHODS else "olora")
    space = read_space(name, ORDER, base.fitted(ORDER, ""))
    point = {key: data.draw(st.floats(0, 1)) for key in space.dimensions()}
    assert len(space.settings(point).lambda1) == len(space.settings(point).rank) == 4
    assert space.contains(space.settings(point))


def test_shapes(read):
    space = read("lambda1: {log: [0.01, 10], shape: ramp}\nrank: {choice: [2, 8], shape: step}")
    point = {"lambda1.start": 0, "lambda1.end": 1, "rank.start": 1, "rank.end": 0, "rank.at": 0.5}
    assert space.dimensions().keys() == point.keys()
    assert space.settings(point).lambda1 == (0.01, 0.1, 1, 10)
    assert space.settings(point).rank == (8, 8, 2, 2)


def test_overrides_by_task_and_by_position(read):
    space = read(
        "lambda1: {log: [0.1, 10]}\nepochs: 2\n"
        "overrides: {YAHOO: {lambda1: 7}, 4: {rank: {choice: [1, 2]}}, CB: {epochs: 9}}"
    )
    found = space.settings(dict.fromkeys(space.dimensions(), 1.0))
    assert (found.lambda1, found.rank, found.epochs) == ((10, 10, 7, 10), (8, 8, 8, 2), (2,) * 4)
    assert list(space.free_at(3)) == []


def test_a_setting_of_the_whole_run_can_be_searched(read):
    space = read("target_modules: {choice: [[q], [v, q]]}\nlearning_rate: {log: [1e-4, 1e-2]}")
    assert [s.target_modules for s in space.extremes()][1:] == [("q",), ("q", "v")]
    assert space.settings({"learning_rate": 0}).learning_rate == (1e-4,) * 4


def test_the_command_line_wins_over_the_file(read):
    space = read("lambda1: {log: [1, 2]}\nrank: {choice: [1, 2]}\nepochs: 5", ["rank", "epochs"])
    assert space.names == ["lambda1"]
    assert space.base.epochs == (1,) * 4


KINDS = """
kinds:
  kfac: {constraint: kfac}
  ella: {constraint: ella, lambda1: {log: [1, 100]}, rank: 2}
rank: {choice: [4, 8]}
"""


def test_a_kind_adds_to_the_common_entries_and_brings_its_constraint_s_weight(read):
    space = read(KINDS)
    assert list(space.dimensions(tied=True)) == ["kind", "kfac/rank", "ella/lambda1"]
    kfac, ella = map(space.settings, space.ladder())
    assert (kfac.form, kfac.lambda1[0], kfac.rank[0]) == ("kfac", 100, 8)
    assert (ella.form, ella.lambda1[0], ella.rank[0]) == ("ella", 10, 2)
    assert [space.kind_of(found) for found in (kfac, ella)] == list(space.branches.values())


def test_a_constraint_on_the_command_line_picks_its_kind(read):
    assert list(read(KINDS, constraint="ella").dimensions(tied=True)) == ["lambda1"]
    assert len(read(KINDS, projection="nullspace").branches) == 2
    with pytest.raises(InputError, match="every kind has another constraint"):
        read(KINDS, constraint="clora")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kinds: [kfac]", "kinds must map names to settings"),
        ("kinds: {}", "kinds has 0 entries"),
        ("kinds: {a/b: {}}", "a name is text without /"),
        ("kinds: {a: {kinds: {}}}", "kinds: a: there is no setting 'kinds'"),
        ("kinds: {a: {constraint: kfak}}", "kinds: a: constraint cannot be 'kfak'"),
        ("lamda1: {log: [1, 2]}", "no setting 'lamda1'.\nDid you mean lambda1"),
        ("lambda1: {log: [0, 2]}", "must start above 0"),
        ("lambda1: {log: [2, 1]}", "from low to high"),
        ("lambda1: {linear: [-1, 1]}", "lambda1 cannot be -1"),
        ("lambda1: {log: [1, 2], choice: [1]}", "exactly one of"),
        ("lambda1: {log: [1, 2], shap: ramp}", "Did you mean shape"),
        ("rank: {choice: [2, 2.5]}", "rank cannot be 2.5"),
        ("rank: {choice: [1, 2]}\nlambda1: [1, 2]", "lambda1 is the list"),
        ("lambda1: {log: [1, 2]}\nrank: [2, 4, 8, 16]", r"{choice: \[2, 4, 8, 16\]}.*overrides"),
        ("rank: {choice: [1, 2]}\noverrides: {1: {epochs: [1, 2]}}", "epochs is the list"),
        ("epochs: {linear: [1.2, 1.8]}", "1.2 to 1.8 holds none"),
        ("rank: {choice: [1, 2]}\noverrides: {5: {rank: 1}}", "positions 1 to 4, not 5"),
        ("rank: {choice: [1, 2]}\noverrides: {yahooo: {rank: 1}}", "Did you mean yahoo"),
        ("validation_rows: {choice: [10, 20]}", "same for all"),
        ("lambda1: 5", "leaves nothing to search"),
        ("rank: 1\nrank: 2", "line 2: not valid YAML"),
        ("rank: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_bad_space_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert "my.yaml" in str(refusal.value)


@pytest.mark.parametrize(
    "name", [n for n, s in SETTINGS.items() if s.kind is int and s.scope in ("stage", "run")]
)
def test_every_whole_number_takes_a_range(name):
    method = next((m for m, spec in METHODS.items() if name in spec.uses), "olora")
    order = Order.of(["CB", "RTE"])
    base = Settings(method=method).fitted(order, "")
    space = read_space({name: {"linear": [4, 9], "shape": "constant"}}, order, base)
    value = getattr(space.settings({name: 0.43}), name)
    assert repr(value) in ("6", "(6, 6)")
