"""Which of a stored run's settings a command must give, to train that run again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from olora_ray.methods import METHODS, own_optimizer
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.settings import ALPHA_PER_RANK
from olora_ray.settings.declarations import BUILT_IN

# These are always given, since their defaults depend on the order, constraint or hardware.
_ALWAYS = ("lambda1", "lambda2", "learning_rate", "precision")


def unlike_defaults(settings: Mapping[str, Any], start: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the settings whose defaults may be different. `start` has those of the preset."""
    defaults = {name: spec.default for name, spec in BUILT_IN.items()} | dict(start)
    defaults = {name: list(v) if isinstance(v, tuple) else v for name, v in defaults.items()}
    method = settings.get("method", "")
    defaults["optimizer"] = own_optimizer(method)
    defaults["alpha"] = np.multiply(settings.get("rank", 0), ALPHA_PER_RANK).tolist()
    # A plug-in is not loaded here, so its defaults are not known.
    of_method = METHODS[method].defaults if method in METHODS else settings
    lifted = {name: None for name in start if BUILT_IN[name].default is None}
    always = {*_ALWAYS, *of_method, *_set_by_presets(method, settings.get("constraint", []))}
    return {
        name: value
        for name, value in (lifted | dict(settings)).items()
        if name in always or name not in defaults or value != defaults[name]
    }


def unlike_earlier_run(settings: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the settings that differ from those which `--after` would hand down."""
    unset = {name: None for name in earlier if name in BUILT_IN and BUILT_IN[name].default is None}
    return {
        name: value
        for name, value in (unset | dict(settings)).items()
        if name in earlier and value != earlier[name]
    }


def _set_by_presets(method: str, constraints: str | list[str]) -> set[str]:
    """Name the settings to which some preset gives this method or constraint a value of its own."""
    names = [constraints] if isinstance(constraints, str) else constraints
    return {
        name
        for preset in PRESETS.values()
        for name in (*preset.by_method.get(method, ()), *preset.for_constraints(names))
    }
