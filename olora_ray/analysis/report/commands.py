"""Write whole commands: one that trains an arm, and a study's own command with changes."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from olora_ray.analysis.report.run_settings import Values, settings_of
from olora_ray.analysis.results import Results
from olora_ray.data.benchmarks import superni
from olora_ray.runs.presets import PRESETS
from olora_ray.runs.spelling import unlike_defaults, unlike_earlier_run
from olora_ray.settings.declarations import BUILT_IN, HELPERS
from olora_ray.store.pasts import read_past

Flags = Mapping[str, Sequence[object] | None]
"""Values by flag. None takes the flag away."""


def train_commands(
    results: Results, runs: pd.DataFrame, seeds: Iterable[int], changes: Values | None = None
) -> list[str]:
    """Write the commands that train an arm's runs: one for all orders that have the same settings.

    There is none for logs that were imported, nor for a run whose plug-in, initial adapter or
    model folder the store cannot locate.
    """
    runs = results.runs[results.runs.run_id.isin(runs.run_id)]
    runs = runs.drop_duplicates("task_order", keep="last").sort_values("task_order")
    orders: dict[tuple[str, ...], list[str]] = {}
    for run, settings in zip(runs.itertuples(), settings_of(runs).values(), strict=True):
        inputs = results.inputs(run.study)
        needs_inputs = len(run.plugins) > 0 or pd.notna(run.init_adapter) or pd.notna(run.after_run)
        if run.role == "imported" or (needs_inputs and not inputs):
            return []
        for name in settings.keys() & {"model", *HELPERS}:  # The tables have only a folder's name.
            paths = [p for p in results.model_folders(run.study) if Path(p).name == settings[name]]
            if len(paths) > 1:
                return []
            settings[name] = paths[0] if paths else settings[name]
        settings |= changes or {}
        flags = _input_flags(inputs or _guessed_inputs(run.data_source, settings))
        assignments = _assignments(settings, _start(flags["--preset"][0], run.data_source))
        if pd.notna(run.after_run) and (earlier := read_past(results.files, run.past_id).run):
            changed = unlike_earlier_run(settings, earlier.settings).items()
            both = [*assignments, *(f"{name}={_text(name, value)}" for name, value in changed)]
            assignments = [text for text in dict.fromkeys(both) if not text.startswith("model=")]
        flags |= {"--seed": list(seeds), **_place(results, run.study)}
        words = _words(flags) + [word for text in assignments for word in ("--set", text)]
        if not run.task_order.isdecimal():
            words = ["--tasks", run.task_order, *words]
        orders.setdefault(tuple(words), []).extend(filter(str.isdecimal, [run.task_order]))
    return [
        shlex.join(["olora-ray", "train", *(["--order", *numbers] if numbers else []), *words])
        for words, numbers in orders.items()
    ]


def study_command(
    results: Results, study: str, flags: Flags, changes: Values | None = None
) -> str | None:
    """Write the command of a study with other flags and settings. None if it has none to run.

    What the study took from the environment is written out, so the command works anywhere.
    """
    words = shlex.split(results.commands.get(study, ""))
    # A plan or a space that was given in Python is stored as JSON, which no flag reads.
    if not words or any(word.startswith("{") for word in words):
        return None
    inputs = _input_flags(results.inputs(study))
    missing = {flag: values for flag, values in inputs.items() if flag not in words}
    flags = {**missing, "--results": [results.files.location], "--max-hours": None, **flags}
    assignments = [f"{name}={_text(name, value)}" for name, value in (changes or {}).items()]
    groups = _by_flag(words)
    kept = [
        word
        for flag, *values in groups
        if flag not in flags and not (flag == "--set" and _key(values) in (changes or {}))
        for word in (flag, *values)
    ]
    return shlex.join([*kept, *_words(flags), *(w for a in assignments for w in ("--set", a))])


def has_flag(results: Results, study: str, flag: str) -> bool:
    """Tell whether a study's stored command has this flag."""
    return flag in shlex.split(results.commands.get(study, ""))


def _by_flag(words: list[str]) -> list[list[str]]:
    """Split a command before each flag."""
    groups: list[list[str]] = []
    for word in words:
        if word.startswith("--") or not groups:
            groups.append([])
        groups[-1].append(word)
    return groups


def _key(values: list[str]) -> str:
    return "".join(values).partition("=")[0].strip().casefold()


def _words(flags: Flags) -> list[str]:
    words = []
    for flag, values in flags.items():
        if flag == "--plugin":
            words += [word for value in values or () for word in (flag, str(value))]
        elif values is not None:
            words += [flag, *map(str, values)]
    return words


def _input_flags(inputs: Mapping[str, Any]) -> dict[str, Any]:
    names = {name: "--" + name.replace("_", "-") for name in inputs} | {"plugins": "--plugin"}
    return {names[name]: v if isinstance(v, list) else [v] for name, v in inputs.items()}


def _place(results: Results, study: str) -> Flags:
    """Send the work to the study's own store and back end. A copy of its tables is no store."""
    if study not in results.commands:
        return {}
    local: list[str] | None = [] if has_flag(results, study, "--local") else None
    return {"--results": [results.files.location], "--local": local}


def _guessed_inputs(source: str, settings: Values) -> dict[str, Any]:
    """Find inputs that give a run's rows, with the preset that is nearest to its settings."""
    is_folder = source.startswith("folder:")
    fitting = [n for n, p in PRESETS.items() if is_folder or p.generated == (source == "generated")]
    preset = min(fitting, key=lambda name: len(_assignments(settings, _start(name, source))))
    if is_folder:
        return {"preset": preset, "data": source.removeprefix("folder:")}
    return {"preset": preset} | ({"benchmark": source} if source == superni.NAME else {})


def _start(preset: str, source: str) -> Values:
    """Return the settings that a command starts from, where they are not the defaults."""
    return dict(PRESETS[preset].settings) | (superni.SETTINGS if source == superni.NAME else {})


def _assignments(settings: Values, start: Values) -> list[str]:
    """Write as KEY=VALUE the settings that a command must give."""
    return [f"{n}={_text(n, value)}" for n, value in unlike_defaults(settings, start).items()]


def _text(name: str, value: object) -> str:
    # A plug-in's text is quoted, or the command line would read "1" or "true" as something else.
    if isinstance(value, str) and name in BUILT_IN:
        return value
    return json.dumps(value, separators=(",", ":"))
