"""The `train` command that makes a stored run again."""

import json
from collections.abc import Mapping
from typing import Any

from olora_ray.data.benchmarks import superni
from olora_ray.runs.limits import LIMITS
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.spelling import unlike_defaults, unlike_earlier_run
from olora_ray.settings.declarations import BUILT_IN, HELPERS
from olora_ray.store.files import Files
from olora_ray.store.pasts import read_past
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.keywords import command_line
from olora_ray.studies.own_inputs import OwnInputs
from olora_ray.studies.places import Places


def train_command(inputs: Mapping[str, Any], order: str, **keywords: Any) -> str:
    """Write a `train` command on a study's inputs, as its record has them.

    Args:
        order: the name of an order: its number, or its tasks.
        keywords: further keywords of `train`.
    """
    tasks = {"order" if order.isdecimal() else "tasks": order}
    return command_line("train", TrainArguments(**{**inputs, **tasks, **keywords}))


def replay_command(
    run: Mapping[str, Any], settings: Mapping[str, Any], study: Mapping[str, Any], files: Files
) -> str:
    """Write the command that makes a stored run again, or raise `LostInputError`.

    Args:
        run: the run's row of `runs`.
        settings: the run's settings, of which the command gives those that need giving.
        study: the record of its study. Empty where the store has only the tables.
    """
    source = run["data_source"]
    guessed = {"preset": "demo" if source == "generated" else "paper"}
    if source.startswith("folder:"):
        guessed["data"] = source.removeprefix("folder:")
    inputs: dict[str, Any] = guessed | study.get("inputs", {})
    places = Places.of_study(study)
    own = OwnInputs(run, places, inputs.get("plugins", []), files)
    inputs |= own.keywords()
    if run.get("after_run"):
        own.check_origin(inputs.get("after"))
    models = {name: own.model(name) for name in ("model", *HELPERS) if settings.get(name)}
    settings = {
        name: value for name, value in settings.items() if name not in places.search_settings
    } | models
    start = dict(PRESETS[inputs["preset"]].settings)
    if inputs.get("benchmark") == superni.NAME:
        start |= superni.SETTINGS
    if run["device"] != "cuda":  # A CPU's run records tf32 as false, whatever was asked.
        start["tf32"] = False
    changed = unlike_defaults(settings, start)
    if run.get("after_run") and (earlier := read_past(files, run["past_id"]).run):
        changed |= unlike_earlier_run(settings, earlier.settings)
        changed.pop("model", None)  # `--after` finds it.
    if source.startswith("folder:") and any(run.get("cut_rows") or [True]):
        # Left out, they would follow the rows.
        changed |= {name: settings[name] for name in LIMITS}
    # A plug-in's text is quoted, or the command line would read "1" or "true" as something else.
    changed |= {
        n: json.dumps(v) for n, v in changed.items() if n not in BUILT_IN and type(v) is str
    }
    return train_command(
        inputs, run["task_order"], seed=run["seed"], results=files.location, settings=changed
    )
