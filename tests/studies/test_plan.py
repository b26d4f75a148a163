import pytest

from olora_ray.runs.presets import PRESETS
from olora_ray.runs.shipped import PLANS, names_in
from olora_ray.studies.ablate.plan import Plan
from olora_ray.utils.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, preset="demo"):
        (path := tmp_path / "my.yaml").write_text(text)
        return Plan.read(str(path), preset)

    return read


def labels(plan):
    return [variant.label for variant in plan.variants]


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("name", names_in(PLANS))
def test_every_shipped_plan_has_variants_and_an_order(name, preset):
    plan = Plan.read(name, preset)
    assert plan.variants
    assert plan.orders


def test_factors_vary_one_at_a_time_or_as_a_grid(read):
    factors = "{rank: [2, 4], penalty: squared, target_modules: [[q, k]]}"
    assert labels(read(f"vary: {factors}")) == [
        "rank=2",
        "rank=4",
        "penalty=squared",
        "target_modules=q+k",
    ]
    assert labels(read(f"grid: {factors}")) == [
        "rank=2, penalty=squared, target_modules=q+k",
        "rank=4, penalty=squared, target_modules=q+k",
    ]


def test_a_position_shows_in_the_label(read):
    assert labels(read("position: 3\nvary: {lambda1: 5}")) == ["lambda1=5 at 3"]


def test_a_preset_replaces_keys(read):
    text = "vary: {rank: 2}\npresets: {demo: {vary: {rank: 1}}}"
    assert (labels(read(text)), labels(read(text, "paper"))) == (["rank=1"], ["rank=2"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: {rank: 2}", "has 0 variants"),
        ("very: {rank: 2}", "Did you mean vary"),
        ("vary: {rnak: 2}", "Did you mean rank"),
        ("vary: {rank: [0]}", "rank cannot be 0"),
        ("vary: {test_rows: 5}", "measured alike"),
        ("position: 2\nvary: {model: other}", "at position 2 alone"),
        ("variants: {base: {rank: 2}}", "no variant may be called base"),
        ("orders: 1\ntasks: [CB]\nvary: {rank: 2}", "both orders and tasks"),
        (f"grid: {{rank: &n {list(range(1, 99))}, epochs: *n, batch_size: *n}}", "941,192"),
    ],
)
def test_a_bad_plan_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert "my.yaml" in str(refusal.value)
