"""Schedules: the published ones, and files of `setting: value or list` lines."""

import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

from ruamel.yaml import YAML

from olora_ray.data.orders import Order
from olora_ray.runs.settings import Settings
from olora_ray.runs.shipped import SCHEDULES, named_file
from olora_ray.settings.declarations import PER_TASK
from olora_ray.store.files import Files
from olora_ray.utils.errors import InputError, quote
from olora_ray.utils.yaml_files import parse_mapping, read_mapping

Match = Literal["name", "position"]
PUBLISHED = ("paper", "release")


@cache
def _published() -> dict[str, dict[Any, dict[str, Any]]]:
    return read_mapping(Path(__file__).with_name("published.yaml"))


def published(order: Order, version: str = "paper") -> dict[str, Any]:
    """Return O-LoRA's λ values for an order, as the paper or the authors' scripts have them."""
    by_order = {str(n): v for n, v in (_published()["paper"] | _published()[version]).items()}
    return by_order.get(order.name, by_order["otherwise"])


@dataclass(frozen=True)
class ScheduleFile:
    """A checked file of settings."""

    where: str
    tasks: tuple[str, ...] | None
    """The tasks that the file's lists belong to. Without them, lists go by position."""
    values: dict[str, Any]

    @classmethod
    def read(cls, name: str) -> Self:
        """Read a schedule, given as a path, the URI of a file in a bucket, or a shipped name."""
        if "://" in name:
            values = _read_remote(name)
        else:
            values = read_mapping(named_file(name, SCHEDULES, "schedule", "--schedule", PUBLISHED))
        tasks = values.pop("tasks", None)
        is_names = isinstance(tasks, list) and all(isinstance(task, str) for task in tasks)
        if tasks is not None and not is_names:
            raise InputError(f"{name}: tasks must be a list of names, not {quote(tasks)}.")
        for task, count in Counter(map(str.casefold, tasks or [])).items():
            if count > 1:
                raise InputError(f"{name}: tasks names {task} {count} times; each may come once.")
        Settings().updated(values, name)
        return cls(name, tuple(tasks) if tasks else None, values)

    def for_order(self, order: Order) -> dict[str, Any]:
        """Return the file's values, with each list arranged for the tasks of `order`."""
        source = order if self.tasks is None else Order.of(self.tasks)
        fitted = Settings().updated(self.values, self.where).fitted(source, self.where)
        moved = carried(fitted, source, order, "name", self.where)
        return {name: getattr(moved, name) for name in self.values}


def _read_remote(uri: str) -> dict[Any, Any]:
    address, mark, options = uri.partition("?")
    folder, _, name = address.rpartition("/")
    try:
        content = Files(folder + mark + options).read(name)
    except OSError as error:
        raise InputError(f"--schedule: {uri} cannot be read: {error}") from None
    if content is None:
        raise InputError(f"--schedule: there is no file at {uri}.")
    return parse_mapping(content, uri)


def carried(settings: Settings, source: Order, target: Order, by: Match, where: str) -> Settings:
    """Move settings that are fitted to `source` onto `target`, by task name or by position."""
    if by == "position":
        return settings.fitted(target, where)
    places = {task.casefold(): index for index, task in enumerate(source.tasks)}
    if missing := [task for task in target.tasks if task.casefold() not in places]:
        raise InputError(
            f"{where}: the schedule is for {source}, so it has no value for {missing[0]} "
            f"of {target}."
        )
    picks = [places[task.casefold()] for task in target.tasks]
    lists = {name: tuple(getattr(settings, name)[i] for i in picks) for name in PER_TASK}
    return settings.model_copy(update=lists)


def to_yaml(settings: Settings, order: Order, names: Sequence[str], heading: str) -> str:
    """Write the settings in `names` as the text of a file that `ScheduleFile.read` reads."""
    content: dict[str, Any] = {"tasks": list(order.tasks)}
    for name in names:
        value = getattr(settings, name)
        if isinstance(value, tuple):
            value = value[0] if name in PER_TASK and len(set(value)) == 1 else list(value)
        content[name] = value
    return "".join(f"# {line}\n" for line in heading.splitlines()) + _dump(content)


def _dump(content: Mapping[str, Any]) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = None
    writer.width = 200
    writer.representer.sort_base_mapping_type_on_output = False
    text = io.StringIO()
    writer.dump(content, text)
    return text.getvalue()
