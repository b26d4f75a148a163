import pytest

from olora_ray.data.benchmarks.olora import ORDERS
from olora_ray.data.orders import Order
from olora_ray.runs.presets import PRESETS, starting_point


@pytest.mark.parametrize(
    ("preset", "choice", "rates"),
    [
        ("paper", {}, [1e-3] * 4),
        ("paper", {"method": "ewc"}, [1e-4] * 4),
        ("paper", {"method": "ewc", "trainable": "lora"}, [1e-3] * 4),
        ("llama", {}, [1e-3, 1e-4, 1e-4, 1e-4]),
        ("llama", {"method": "mtl", "trainable": "lora"}, [1e-4] * 4),
        ("demo", {"method": "progprompt"}, [0.3] * 4),
        ("large", {"method": "progprompt"}, [3] * 4),
        ("small", {"method": "mov"}, [0.03] * 4),
        ("small", {"method": "molora"}, [1e-3] * 4),
    ],
)
def test_each_method_starts_from_a_learning_rate_that_suits_it(preset, choice, rates):
    settings = starting_point(PRESETS[preset], Order.of(ORDERS[1]), choice, "paper")
    assert list(settings.learning_rate) == rates
