import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.runs.schedules import ScheduleFile, carried, published, to_yaml
from olora_ray.runs.settings import Settings
from olora_ray.utils.errors import InputError

ONE, THREE, FOUR, FIVE, SIX = (Order.of(ORDERS[number]) for number in (1, 3, 4, 5, 6))


def fitted(values, order):
    return Settings().updated(values, "").fitted(order, "")


def test_the_published_values():
    assert fitted(published(ONE), ONE).lambda1 == (0.5,) * 4
    assert fitted(published(FOUR), FOUR).lambda1 == (0.5,) * 11 + (5,) * 4
    assert fitted(published(FIVE), FIVE).at(10)["lambda2"] == 0.5
    assert fitted(published(SIX), SIX).lambda1[2] == 0.02
    release = fitted(published(SIX, "release"), SIX)
    assert release.lambda1 == (0,) + (0.5,) * 8 + (5,) * 6
    assert release.epochs[SIX.tasks.index("MNLI")] == 2


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    lambda1=st.lists(st.floats(0, 1e6), min_size=3, max_size=3),
    rank=st.lists(st.integers(1, 64), min_size=3, max_size=3),
)
def test_a_saved_schedule_reads_back_the_same(tmp_path_factory, lambda1, rank):
    order = Order.of(["no", "1e3", "a: b"])
    saved = fitted({"lambda1": lambda1, "rank": rank, "target_modules": ["k"]}, order)
    path = tmp_path_factory.mktemp("saved") / "best.yaml"
    path.write_text(to_yaml(saved, order, ["lambda1", "rank", "target_modules"], "two\nlines"))
    assert fitted(ScheduleFile.read(str(path)).for_order(order), order) == saved


def test_a_schedule_carries_by_name_or_by_position():
    found = fitted({"rank": [1, 2, 3, 4]}, ONE)  # dbpedia, amazon, yahoo, agnews
    assert carried(found, ONE, THREE, "name", "").rank == (3, 2, 4, 1)
    assert carried(found, ONE, THREE, "position", "").rank == (1, 2, 3, 4)
    with pytest.raises(InputError, match="no value for MNLI"):
        carried(found, ONE, FOUR, "name", "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schedule_as_windows_saves_it(tmp_path, encoding):
    (path := tmp_path / "my.yaml").write_bytes("\r\nlearning_rate: 1e-4\r\n".encode(encoding))
    assert ScheduleFile.read(str(path)).for_order(ONE) == {"learning_rate": (0.0001,) * 4}


def test_a_schedule_can_be_read_from_a_uri(tmp_path):
    (tmp_path / "best.yaml").write_text("rank: 2")
    assert ScheduleFile.read((tmp_path / "best.yaml").as_uri()).values == {"rank": 2}


def test_a_list_of_the_wrong_length_is_refused(tmp_path):
    (path := tmp_path / "my.yaml").write_text(f"lambda1: {[1] * 14}")
    with pytest.raises(InputError, match=r"my.yaml: lambda1 has 14 values, but order 5 has 15"):
        ScheduleFile.read(str(path)).for_order(FIVE)


def test_alpha_keeps_the_scale_unless_it_is_fixed():
    assert fitted({"rank": 2}, ONE).stage(1).alpha == 8
    assert fitted({"rank": 2, "alpha": 32}, ONE).stage(1).alpha == 32


@pytest.mark.parametrize("order", [FOUR, FIVE, SIX], ids=str)
def test_a_shipped_schedule_is_called_by_name_and_follows_its_tasks(order):
    found = ScheduleFile.read("T5-small-order5")
    home, there = fitted(found.values, FIVE), fitted(found.for_order(order), order)
    assert dict(zip(order.tasks, there.lambda1, strict=True)) == dict(
        zip(FIVE.tasks, home.lambda1, strict=True)
    )


@pytest.mark.parametrize(("typed", "meant"), [("papre", "paper"), ("order5", "t5-small-order5")])
def test_a_misspelt_schedule_gets_the_nearest_name(typed, meant):
    with pytest.raises(InputError, match=f"nor a shipped schedule.\nDid you mean {meant}"):
        ScheduleFile.read(typed)


@pytest.mark.parametrize("form", ["[*{0}, *{0}, *{0}]", "{{<<: [*{0}, *{0}, *{0}]}}"])
def test_aliases_that_expand_without_measure_are_refused(tmp_path, form):
    lines = ["a0: &a0 {b: 1}", *(f"a{n + 1}: &a{n + 1} {form.format(f'a{n}')}" for n in range(40))]
    (path := tmp_path / "schedule.yaml").write_text("\n".join(lines))
    with pytest.raises(InputError, match="its aliases expand to over"):
        ScheduleFile.read(str(path))
    path.write_text("lambda1: &both [0, 0.5]\nlambda2: *both")
    assert ScheduleFile.read(str(path)).values["lambda2"] == [0, 0.5]
