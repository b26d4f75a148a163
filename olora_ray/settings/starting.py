"""Where a run's settings start from, before any file or flag has a say."""

from typing import Any

from olora_ray.data.catalogue import Order
from olora_ray.settings.presets import Preset
from olora_ray.settings.schedule import published
from olora_ray.settings.schema import Settings


def starting_point(preset: Preset, order: Order, choice: dict[str, Any], version: str) -> Settings:
    """The preset, then the method's defaults, which for O-LoRA are the published schedule.

    Args:
        choice: `method` and `trainable`, if they are given.
    """
    settings = Settings().updated(preset.settings | choice, "--preset")
    about, [rate] = settings.method_spec, settings.learning_rate
    first = rate if about.all_at_once else preset.first_learning_rate or rate
    kept = preset.settings.keys() - {"learning_rate"}
    defaults = {name: value for name, value in about.defaults.items() if name not in kept}
    defaults |= preset.by_method.get(settings.method, {})
    settings = settings.updated(defaults, "").updated(choice, "")
    if "learning_rate" not in about.defaults:
        share = preset.full_rate if settings.trains_all else 1
        rates = [round(share * value, 12) for value in (first, *[rate] * (len(order) - 1))]
        settings = settings.updated({"learning_rate": rates}, "")
    return settings.updated(published(order, version, settings.method), "").fitted(order, "")
