"""The `train` command that makes a stored run again."""

import json
import shlex
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from olora_ray.data.benchmarks import superni
from olora_ray.methods import METHODS
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.settings import ALPHA_PER_RANK
from olora_ray.settings.declarations import BUILT_IN, HELPERS
from olora_ray.store.files import Files

_PLACES = ("--benchmark", "--data", "--general", "--init-adapter", "--plugin")
# Their defaults depend on the order, the constraint or the hardware.
_ALWAYS = ("lambda1", "lambda2", "learning_rate", "precision")


def replay_command(
    run: Mapping[str, Any], settings: Mapping[str, Any], study_command: str | None, files: Files
) -> str:
    """`run` is its row of `runs`. Only the study's command knows the folders that it read."""
    given = list(pairwise(shlex.split(study_command or "")))
    source = run["data_source"]
    preset = dict(given).get("--preset", "demo" if source == "generated" else "paper")
    order = ("--order", run["task_order"])
    if not run["task_order"].isdecimal():
        order = ("--tasks", run["task_order"])
    flags = [order, ("--seed", str(run["seed"])), ("--preset", preset)]
    flags += [pair for pair in given if pair[0] in _PLACES]
    if source.startswith("folder:") and "--data" not in dict(given):
        flags.append(("--data", source.removeprefix("folder:")))
    flags.append(("--results", files.location))
    start = PRESETS[preset].settings | (
        superni.SETTINGS if ("--benchmark", "superni") in given else {}
    )
    if run["device"] != "cuda":  # There it is recorded as false, whatever was asked.
        start["tf32"] = False
    for name, value in _unlike_defaults(settings, start).items():
        is_text = name in ("model", *HELPERS) or (name in BUILT_IN and isinstance(value, str))
        text = value if is_text else json.dumps(value, separators=(",", ":"))
        flags.append(("--set", f"{name}={text}"))
    return shlex.join(["olora-ray", "train", *(word for pair in flags for word in pair)])


def _unlike_defaults(settings: Mapping[str, Any], preset: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: spec.default for name, spec in BUILT_IN.items()} | dict(preset)
    defaults = {name: list(v) if isinstance(v, tuple) else v for name, v in defaults.items()}
    if "rank" in settings:
        defaults["alpha"] = np.multiply(settings["rank"], ALPHA_PER_RANK).tolist()
    # A plug-in is not loaded here, so its defaults are not known.
    method = METHODS[settings["method"]].defaults if settings["method"] in METHODS else settings
    lifted = {name: None for name in preset if BUILT_IN[name].default is None}
    return {
        name: value
        for name, value in (lifted | dict(settings)).items()
        if name in (*_ALWAYS, *method) or name not in defaults or value != defaults[name]
    }
