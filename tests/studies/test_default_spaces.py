from dataclasses import replace

import pytest

from olora_ray.runs.presets import PRESETS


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
