"""All that it takes to open a store of an earlier format.

Every stored file carries its format's number. A file is upgraded as it is read, one format at a
time, and stays on the disk as it was. To change what is stored, raise `files.FORMAT`, add a step
under the old number to `_STEPS`, and add a store of the new format to tests/formats.

Two releases wrote format 1, and the first lacked some keys and columns. So the steps from format 1
look at what a file has. What they fill in is written out here, since it must stay what those
releases did, whatever today's defaults are.
"""

import json
import re
import shlex
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal

from olora_ray.store.files import FORMAT, Files

Record = dict[str, Any]
Kind = Literal["study", "stage"]


def upgraded(kind: Kind, record: Record, version: int) -> Record:
    """Bring a record of some format up to today's."""
    for number in range(version, FORMAT):
        if step := _STEPS[number].get(kind):
            record = step(record)
    return record


# From format 1


def _study_from_1(record: Record) -> Record:
    """Its inputs were only in its command. It goes on under the rules that it began with."""
    given = list(pairwise(shlex.split(record.get("command", ""))))
    given += [word.partition("=")[::2] for _, word in given if re.match(r"--[\w-]+=", word)]
    inputs: Record = {
        flag.removeprefix("--").replace("-", "_"): value
        for flag, value in given
        if flag in ("--preset", "--data", "--benchmark", "--general", "--init-adapter")
    }
    if plugins := [value for flag, value in given if flag == "--plugin"]:
        inputs["plugins"] = plugins
    return {"inputs": inputs, "rounds": False, "all_rows": False} | record


def _stage_from_1(record: Record) -> Record:
    return {"facts": {}} | record


_STEPS: dict[int, dict[Kind, Callable[[Record], Record]]] = {
    1: {"study": _study_from_1, "stage": _stage_from_1},
}


# What the first release of format 1 did not record cannot be filled in as a file is read. These
# functions answer for it.


def may_lack_checksum(version: int) -> bool:
    """Say whether a study's record of this format can be whole without a checksum."""
    return version == 1


def whole_identity(study: Mapping[str, Any], asked: Mapping[str, str]) -> dict[str, str]:
    """Return a study's identity. One that kept none is taken to be as `asked`, where it can be.

    Such a study still tells its command, and through its winners its orders.
    """
    if study.get("identity"):
        return dict(study["identity"])
    known = dict(asked)
    if "command" in study:
        known["command"] = json.dumps(study["command"].split()[1])
    orders, chose_its_order = (
        sorted(study.get("winners", {})),
        "curriculum" in asked.get("strategy", ""),
    )
    if orders and not chose_its_order and orders != sorted(json.loads(asked["tasks"]).split(" ")):
        known["tasks"] = json.dumps(" ".join(orders))
    return known


def is_study_of(study: Mapping[str, Any] | None, order_name: str) -> bool:
    """Say whether a study whose name left out its tasks is the study of this order."""
    if not study:
        return False
    if study.get("identity"):
        return bool(study["identity"].get("tasks") == json.dumps(order_name))
    tasks = re.search(r"--tasks[ =]('[^']*'|\S+)", study.get("command", ""))
    typed = re.sub(r"[\s']", "", tasks[1]).casefold() if tasks else None
    # Tasks that came from a plan's file went by the plan's name, which is part of the study's.
    return order_name in study.get("winners", {}) or typed in (None, order_name.casefold())


def may_have_won(run: Mapping[str, Any], study: Mapping[str, Any]) -> bool:
    """Say whether a run is a whole trial of a search whose winner is not on record.

    Searches of different tasks could share one name, and then only the last winner was kept.
    """
    is_whole_trial = (run["role"], run["status"]) == ("trial", "complete")
    return is_whole_trial and run["task_order"] not in study.get("winners", {})


def tasks_of_study(files: Files, study: str) -> tuple[dict[str, Record], str]:
    """Read the task definitions of runs that have no `task_ids`. Also returns their file's name."""
    name = f"studies/{study}/tasks.json"
    return (files.read_json(name) or {}).get("tasks", {}), name
