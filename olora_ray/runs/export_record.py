"""The files of an export from which a later run goes on, besides the stock adapter.

`olora_ray.json` says how the run ended, and holds the checksums of the other two files. So
statistics that are damaged, or that come from another export, are never used.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
import torch
from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError

from olora_ray.domain import ids
from olora_ray.domain.past import INITIAL, EarlierRun, EarlierTask, Link, Past, Protected
from olora_ray.domain.stage import DEMO_MODELS, ModelSpec
from olora_ray.methods.base import State
from olora_ray.methods.parts.adapters import adapted
from olora_ray.runs.adapter_import import CONFIG, FACTOR, WEIGHTS
from olora_ray.runs.origin import Imported, Origin
from olora_ray.settings.declarations import StatisticsSettings
from olora_ray.store.files import FORMAT, check_format
from olora_ray.utils.errors import InputError

RECORD, STATISTICS = "olora_ray.json", "statistics.safetensors"

_AGAIN = "Copy the folder again, or export the run again."


@dataclass(frozen=True)
class ExportRecord:
    """The content of `olora_ray.json`. It names no path and holds no row."""

    run: EarlierRun
    preset: str | None
    tasks: tuple[EarlierTask, ...]
    protected: tuple[Protected, ...]
    """In the sequence of the statistics, whose keys start with that number."""
    has_adapter: bool
    is_folder: bool
    """Whether the base model came as a folder."""
    scales: tuple[Annotated[float, Field(allow_inf_nan=False)], ...]
    """What each direction of B has been multiplied by. Empty if the method cannot go on."""
    adapter_checksum: str
    statistics_checksum: str | None = None
    statistics: StatisticsSettings | None = None


def write_record(folder: Path, record: ExportRecord, statistics: Sequence[State] = ()) -> None:
    """Write the record beside the adapter in `folder`, and any statistics of its `protected`."""
    if statistics:
        tensors = {
            f"{n}/{key}": own for n, state in enumerate(statistics) for key, own in state.items()
        }
        content = safetensors.torch.save(tensors, metadata={"format": "pt"})
        (folder / STATISTICS).write_bytes(content)
        record = replace(record, statistics_checksum=ids.checksum_of(content))
    text = {"format": FORMAT, "checksum": ids.export_id(asdict(record)), **asdict(record)}
    (folder / RECORD).write_text(json.dumps(text, indent=1, ensure_ascii=False), encoding="utf-8")


def name_in(folder: Path) -> str:
    """Return the value that `after_run` has for runs that go on from this export."""
    record, content = _read_record(folder)
    return f"{record.run.name}@{ids.export_id(content)[:8]}"


def read_export(folder: Path) -> Origin:
    """Read an export, or refuse one that is damaged or from which its method cannot go on."""
    record, content = _read_record(folder)
    if not record.scales:
        raise InputError(
            f"--after: {folder} holds only what answers, but {record.run.settings['method']} needs "
            f"more than that to go on.\nGive --after the run {record.run.name} in its own store."
        )
    state = _state(_tensors(folder / WEIGHTS, record.adapter_checksum), record.scales)
    weights = safetensors.torch.save(state)
    protected = tuple(
        replace(one, holder=ids.export_id(content, number), links=1)
        for number, one in enumerate(record.protected)
    )
    statistics: dict[str, State] = {}
    if record.statistics_checksum:
        for key, tensor in _tensors(folder / STATISTICS, record.statistics_checksum).items():
            number, _, name = key.partition("/")
            statistics.setdefault(protected[int(number)].holder, {})[name] = tensor
    imported = Imported(
        weights,
        {holder: safetensors.torch.save(own) for holder, own in statistics.items()},
        record.statistics,
        {n: (len(state[f"{n}.lora_B"]), state[f"{n}.lora_A"].shape[1]) for n in adapted(state)},
    )
    links = (Link(INITIAL, ids.checksum_of(weights), None),)
    run = replace(record.run, name=name_in(folder))
    past = Past(ids.export_id(content), links, record.tasks, protected, record.has_adapter, run)
    return Origin(str(folder), past, _models(folder, record), {"preset": record.preset}, imported)


def _read_record(folder: Path) -> tuple[ExportRecord, dict[str, Any]]:
    path = folder / RECORD
    if not path.is_file():
        advice = "Give the folder that `olora-ray export` wrote."
        if (folder / CONFIG).is_file():
            advice = "Export its run again. Any other adapter is --init-adapter's."
        elif (folder / "config.json").is_file():
            advice = "Export its run without --merged. To start from a model, use --model."
        raise InputError(
            f"--after: {folder} has no {RECORD}, which says how it was trained.\n{advice}"
        )
    try:
        content = json.loads(path.read_bytes())
        check_format(content.pop("format"), str(path))
        if content.pop("checksum") == ids.export_id(content):
            return TypeAdapter(ExportRecord).validate_python(content), content
        problem = "its content does not match its checksum"
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        is_invalid = isinstance(error, ValidationError | LookupError | TypeError | AttributeError)
        problem = "it is not what `export` writes" if is_invalid else str(error)
    raise InputError(f"--after: {path} is damaged or was edited: {problem}.\n{_AGAIN}")


def _tensors(path: Path, checksum: str) -> State:
    try:
        content = path.read_bytes()
        if ids.checksum_of(content) == checksum:
            return safetensors.torch.load(content)
        problem = f"is damaged, or belongs to another export: {RECORD} has another checksum"
    except (OSError, SafetensorError) as error:
        problem = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    raise InputError(f"--after: {path} {problem}.\n{_AGAIN}")


def _state(tensors: State, scales: Sequence[float]) -> State:
    """Take the scales out of B again, since a penalty may read B alone."""
    state = {"scale": torch.tensor(scales)}
    for key, tensor in tensors.items():
        found = FACTOR.fullmatch(key)
        assert found is not None
        state[f"{found[1]}.lora_{found[3]}"] = (
            tensor / state["scale"] if found[3] == "B" else tensor
        )
    return state


def _models(folder: Path, record: ExportRecord) -> dict[str, ModelSpec]:
    """Say where the base model is. One that came as a folder is where PEFT would look for it."""
    name, revision = record.run.settings["model"], record.run.versions["model_revision"]
    if not record.is_folder:
        return {name: ModelSpec(name, revision)}
    try:
        place = str(json.loads((folder / CONFIG).read_bytes())["base_model_name_or_path"])
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    is_there = name not in DEMO_MODELS and Path(place, "config.json").is_file()
    return {name: ModelSpec(place, revision, is_folder=True)} if is_there else {}
