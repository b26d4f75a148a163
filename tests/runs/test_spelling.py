import pytest

from olora_ray.runs.presets import PRESETS
from olora_ray.runs.spelling import unlike_defaults


@pytest.mark.parametrize(
    ("run", "name", "value"),
    [
        ({"method": "olora", "constraint": "kfac"}, "statistics_damping", 0.0),
        ({"method": "olora", "constraint": ["olora", "kfac"]}, "statistics_damping", 0.0),
        ({"method": "lfpt5"}, "epochs", 1),
    ],
)
def test_a_plain_default_is_given_where_a_preset_would_replace_it(run, name, value):
    assert unlike_defaults(run | {name: value}, PRESETS["large"].settings)[name] == value
    assert name not in unlike_defaults({"method": "olora", name: value}, PRESETS["large"].settings)
