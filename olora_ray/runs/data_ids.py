"""The column `data_ids`: the content of the rows that a run read from a folder.

An entry has the form `TASK PART@HASH`. A folder's name says nothing of what is in it today, so
these entries decide whether some folder holds a run's rows.
"""

from collections.abc import Collection, Mapping
from typing import Any, cast

from olora_ray.runs.datasets import SIZES, Datasets, Part
from olora_ray.runs.run import Run
from olora_ray.runs.settings import Settings


def of_run(run: Run, datasets: Datasets) -> list[str]:
    """List the entries of a run. Built-in sources never change, so their tasks have none."""
    settings = run.settings
    parts: tuple[Part, ...] = ("train", *run.splits)
    wanted = [(task, part) for task in run.order.tasks for part in parts]
    wanted += datasets.side_parts(settings)
    return [
        f"{task} {part}@{datasets.data_id(task, part, settings)}"
        for task, part in wanted
        if datasets.is_from_folder(task)
    ]


def parsed(entry: str) -> tuple[str, Part, str]:
    """Split an entry into its task, part and hash."""
    rows, _, content = entry.rpartition("@")
    task, _, part = rows.rpartition(" ")
    return task, cast(Part, part), content


def changed_tasks(
    run: Mapping[str, Any], datasets: Datasets, among: Collection[str] | None = None
) -> list[str]:
    """List the tasks of a stored run for which `datasets` has other rows or another prompt.

    Args:
        run: the run's row of `runs`.
        among: look only at these tasks.
    """
    sizes = {name: None if run.get(name) is None else int(run[name]) for name in SIZES}
    settings = Settings().model_copy(update=sizes)
    changed = (
        task
        for task, part, content in map(parsed, run["data_ids"])
        if (among is None or task in among) and datasets.data_id(task, part, settings) != content
    )
    return list(dict.fromkeys(changed))
