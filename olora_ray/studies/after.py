"""`--after`: find the run or export that a study goes on from, and the defaults that it sets."""

import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from olora_ray.domain.past import EarlierRun, EarlierTask, Past, Protected
from olora_ray.domain.stage import DEMO_MODELS, ModelSpec
from olora_ray.runs.earlier_rows import READING
from olora_ray.runs.origin import Origin
from olora_ray.runs.presets import Preset
from olora_ray.runs.settings import ALPHA_PER_RANK
from olora_ray.settings.declarations import BUILT_IN, EXECUTION, HELPERS, SETTINGS
from olora_ray.store.files import Files
from olora_ray.store.models import on_this_machine
from olora_ray.store.stages import StageStore
from olora_ray.store.studies import read_study
from olora_ray.store.tables import SCHEMAS
from olora_ray.studies.arguments import StudyArguments
from olora_ray.studies.keywords import listed
from olora_ray.studies.lookup import BEST, TrainedRun, find_run, study_of_best
from olora_ray.utils.errors import InputError, StudyError
from olora_ray.utils.text import listed as in_words

_NOT_INHERITED = ("prelude", "protect", "watch", "update_norm")
_OF_CONSTRAINT = ("lambda1", "lambda2", "statistics_damping")
"""The settings whose values suit only the constraint that they were chosen for."""

log = logging.getLogger(__name__)


def find_origin(arguments: StudyArguments, files: Files) -> Origin | None:
    """Return what `--after` names, once it is known to be whole. None without that flag."""
    if arguments.after is None:
        return None
    if arguments.init_adapter:
        raise InputError("--init-adapter is not allowed with --after. Give one of them.")
    given = str(arguments.after)
    if given.casefold() == BEST:
        given = _best(arguments, files)
    folder = Path(given).expanduser()
    if given != BEST and folder.is_dir():
        from olora_ray.runs.export_record import read_export

        origin = read_export(folder.resolve())
    elif given.isalnum():
        origin = _of_stored_run(given, files)
    else:
        raise InputError(f"--after: {given} is neither a folder, nor {BEST}, nor a run_id.")
    log.info(
        "Going on from %s, which has learned %s.", origin.given, in_words(origin.past.learned, 8)
    )
    return origin


def with_inputs_of(origin: Origin, arguments: StudyArguments) -> StudyArguments:
    """Fill in the earlier study's preset and sources, where they are not given and still exist."""
    places = {name: origin.inputs.get(name) for name in ("data", "general")}
    values = {name: place for name, place in places.items() if place and Path(place).is_dir()}
    values |= {name: origin.inputs.get(name) for name in ("preset", "benchmark")}
    unset = {name: value for name, value in values.items() if getattr(arguments, name) is None}
    return replace(arguments, after=origin.given, **unset)


def inherited(
    origin: Origin, preset_name: str, preset: Preset, given: Mapping[str, Any]
) -> tuple[dict[str, Any], Collection[str]]:
    """Return the earlier run's settings, where `given` and another preset leave them in place.

    Also return the names of those that have to count as given, so that no default replaces them.
    """
    values = {name: value for name, value in origin.run.settings.items() if name in SETTINGS}
    dropped = set(given)
    if preset_name != origin.inputs.get("preset", preset_name) and origin.inputs["preset"]:
        dropped |= preset.settings.keys()
    if set(listed(given.get("constraint"))) - {values.get("constraint")}:
        dropped |= set(_OF_CONSTRAINT)
    values = {name: value for name, value in values.items() if name not in dropped}
    is_first_rate = values.get("learning_rate") == preset.first_learning_rate
    if is_first_rate and len(origin.past.learned) == 1:
        values["learning_rate"] = preset.settings["learning_rate"]
    return values, [name for name in values if name in _OF_CONSTRAINT]


def past_after(run: TrainedRun) -> Past:
    """Return the past of a run that goes on from this one."""
    row, past = run.row, run.past
    record = read_study(run.files, row["study"]) or {}
    folders = (record.get("places") or {}).get("data") or listed(
        record.get("inputs", {}).get("data")
    )
    reading = {name: row[name] for name in READING if name in row}
    tasks, protected = [], list(past.protected)
    for task in past.tasks:  # The rows of `protect` came from this run's own folder.
        tasks.append(
            task
            if task.folders or task.part != "protected"
            else replace(task, folders=tuple(folders))
        )
    first = 0 if row.get("prelude") else 1
    for index, link in enumerate(run.path):
        name, position = str(link.task), first + index
        rows = _rows_of(run, index)
        task = EarlierTask(name, "prelude", rows, reading, row["data_source"], tuple(folders))
        if position and name in run.tasks:
            definition = run.tasks[name].record()
            task = replace(
                task, part="train", definition=definition, is_uncut=run.read_whole_rows(name)
            )
        tasks.append(task)
        links, place = len(past.links) + index + 1, len(past.learned) + position
        protected.append(Protected((name,), link.stage_id, links, rows, row["seed"], place))
    ended = EarlierRun(run.id, row["seed"], _last_settings(run), _versions(run))
    links_so_far = *past.links, *run.path
    return Past(
        run.path[-1].stage_id, links_so_far, tuple(tasks), tuple(protected), past.has_adapter, ended
    )


def _best(arguments: StudyArguments, files: Files) -> str:
    """Keep `best` from meaning a study that has itself gone on to these tasks, as on a resume."""
    try:
        _, record = study_of_best(files, None)
    except (InputError, OSError):  # Looking for the run says what is wrong.
        return BEST
    theirs = json.loads(record.get("identity", {}).get("tasks", '""')).replace(" ", ",")
    ours = ",".join(map(str, listed(arguments.tasks) + listed(arguments.order)))
    names = [{name.strip().casefold() for name in own.split(",")} for own in (theirs, ours)]
    origin = record.get("inputs", {}).get("after")
    return str(origin) if origin and set.intersection(*names) else BEST


def _of_stored_run(name: str, files: Files) -> Origin:
    try:
        run = find_run(files.location, name)
        run.weights()
        past = past_after(run)
    except (InputError, StudyError) as error:
        has_choices = "Choose from:" in str(error)
        advice = "\nHere, give --after one of those run ids." if has_choices else ""
        raise InputError(f"--after: {error}{advice}") from None
    inputs = (read_study(files, run.row["study"]) or {}).get("inputs", {})
    return Origin(run.id, past, _models(run), inputs)


def _models(run: TrainedRun) -> dict[str, ModelSpec]:
    named, here = run.base, on_this_machine(run.files, run.base)
    pairs = [(named, here), *((getattr(named, name), getattr(here, name)) for name in HELPERS)]
    return {own.source: found for own, found in pairs if own and own.source not in DEMO_MODELS}


def _rows_of(run: TrainedRun, index: int) -> str:
    """Return the id of the rows that a stage trained on. The first release's tables lack it."""
    path = run.path
    parent = path[index - 1].checksum if index else run.past.checksum
    record = StageStore(run.files).record(path[index].stage_id, parent)
    return str(record.recipe.get("rows", "")) if record else ""


def _last_settings(run: TrainedRun) -> dict[str, Any]:
    row, values = run.row, {}
    brought = [name for name in row if name not in SCHEMAS["runs"].names]
    for name in (*BUILT_IN, *brought):
        if name in EXECUTION or name in _NOT_INHERITED:
            continue
        value = row.get(name)
        is_per_task = SETTINGS[name].per_task if name in SETTINGS else isinstance(value, list)
        if value is not None:
            values[name] = value[run.position - 1] if is_per_task else value
        elif name in READING and name in row:  # It had no limit, where a preset may have one.
            values[name] = None
    if "alpha" in values and values["alpha"] == ALPHA_PER_RANK * values["rank"]:
        values["alpha"] = None
    if row["role"] == "confirmation" and not row["validation_rows"]:  # Its search had some.
        del values["validation_rows"]
    return values


def _versions(run: TrainedRun) -> dict[str, Any]:
    names = *(f"{name}_revision" for name in ("model", *HELPERS)), "method_version", "chat_frame"
    return {name: run.row.get(name) for name in names} | {"method_tag": run.method_spec.tag}
