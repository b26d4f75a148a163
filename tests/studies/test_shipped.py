from dataclasses import replace

import pytest

from olora_ray.methods import METHODS
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.shipped import PLANS, SPACES, names_in


@pytest.mark.parametrize("space", names_in(SPACES))
def test_every_shipped_space_is_searched(lab, space):
    choice = "method" if space in METHODS else "space"  # A method's own is its default.
    results = lab("tune", tasks="dbpedia,agnews", strategy="joint", **{choice: space}).results
    assert results.runs.status.tolist() == ["complete"] * 3
    assert results.stages.query("position == 2").checksum.is_unique


@pytest.mark.parametrize(
    ("choice", "key", "values"),
    [
        ({"constraint": "kfac"}, "lambda1", [100, 320]),
        ({"method": "mov"}, "learning_rate", [0.16, 1.6]),
    ],
)
def test_a_default_space_lies_around_the_best_guess(lab, monkeypatch, choice, key, values):
    preset = replace(PRESETS["demo"], by_method={"mov": {"learning_rate": 0.5}})
    monkeypatch.setitem(PRESETS, "demo", preset)
    runs = lab("tune", tasks="CB,RTE", settings=choice, trials=4).results.runs
    assert set(values) <= set(runs[key].str[-1])


# The two that compare methods are the slowest, and have tests of their own.
@pytest.mark.parametrize("plan", sorted({*names_in(PLANS)} - {"paper-table", "modular"}))
def test_every_shipped_plan_runs_and_each_variant_differs_from_its_base(lab, plan):
    results = lab(
        "ablate", plan, tasks="dbpedia,agnews", seed=1, settings={"batch_size": 8}
    ).results
    assert set(results.runs.status) == {"complete"}
    assert set(results.runs.twin_id.dropna()) == set(results.runs.query("label == 'base'").run_id)
    assert results.stages.query("position == 2").checksum.is_unique
