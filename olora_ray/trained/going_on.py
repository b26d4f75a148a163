"""Add to an exported adapter what `--after` needs to go on from it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from olora_ray.domain.ids import checksum_of
from olora_ray.domain.past import Protected
from olora_ray.methods.base import State
from olora_ray.methods.parts.adapters import adapted, joined
from olora_ray.methods.parts.moments import summed
from olora_ray.runs.adapter_import import WEIGHTS
from olora_ray.runs.export_record import ExportRecord, write_record
from olora_ray.studies.lookup import TrainedRun
from olora_ray.trained.stream import Statistics, Stream


def scales(
    run: TrainedRun, history: Sequence[State], rank: int, is_compressed: bool
) -> tuple[float, ...] | None:
    """Return the scale of each direction of the export, or None if the method keeps more."""
    keys = {key.rpartition(".")[2] for state in history for key in state}
    if not run.settings.has_one_lora or keys - {"scale", "lora_A", "lora_B"}:
        return None
    if is_compressed:
        return (1.0,) * rank
    a, _, scale = joined(history, adapted(history[-1])[0])
    used = scale[a.any(dim=1)].tolist()
    return (*used, *[1.0] * rank)[:rank]


def write(
    folder: Path,
    run: TrainedRun,
    stream: Stream,
    scales: tuple[float, ...] | None,
    statistics: Statistics | None,
    *,
    is_bounded: bool,
) -> None:
    """Write the export's record and any statistics. `is_bounded` sums those over the tasks."""
    past, states = stream.past, statistics.states if statistics else []
    protected = [replace(one, holder="", links=0) for one in past.protected]
    if states and is_bounded:
        protected, states = _summed(protected, states)
    assert past.run is not None
    settings = past.run.settings
    if scales and run.method_spec.last_state_only and len(scales) != settings["rank"]:
        # The compressed adapter is the one that it goes on training.
        settings = settings | {"rank": len(scales), "alpha": scales[0] * len(scales)}
    record = ExportRecord(
        run=replace(past.run, settings=settings),
        preset=stream.inputs.get("preset"),
        tasks=tuple(replace(task, folders=()) for task in past.tasks),
        protected=tuple(protected),
        has_adapter=past.has_adapter,
        is_folder=run.base.is_folder,
        scales=scales or (),
        adapter_checksum=checksum_of((folder / WEIGHTS).read_bytes()),
        statistics=statistics.settings if statistics else None,
    )
    write_record(folder, record, states)


def _summed(
    protected: Sequence[Protected], states: Sequence[State]
) -> tuple[list[Protected], list[State]]:
    """Sum the learned tasks, and apart from them those of `protect`, which are never forecast."""
    groups, sums = [], []
    for was_learned in (False, True):
        own = [n for n, one in enumerate(protected) if one.was_learned == was_learned]
        if len(own) == 1:
            groups.append(protected[own[0]])
            sums.append(states[own[0]])
        elif own:
            tasks = tuple(task for n in own for task in protected[n].tasks)
            groups.append(Protected(tasks, "", 0, was_learned=was_learned))
            sums.append(summed([states[n] for n in own]))
    return groups, sums
