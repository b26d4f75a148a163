"""Many tasks from one: its labels in groups, or its text under permutations of the vocabulary.

All of them have the prompt of the task that they come from, so nothing tells a model which it is.
"""

from dataclasses import replace

from olora_ray.data import derived_names
from olora_ray.data.base import Source
from olora_ray.data.derived_names import Member
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.errors import InputError, choose


class WithDerivedTasks(Source):
    """The tasks of a source, and all that can be made from them."""

    def __init__(self, source: Source) -> None:
        self._source, self.name = source, source.name

    def task_names(self) -> list[str]:
        return self._source.task_names()

    def find(self, name: str, where: str) -> str:
        """The name as the tables spell it."""
        made = self._member(name)
        origin = choose(made.origin, self.task_names(), "task", where)
        if made.origin == name:
            return origin
        if made.group > made.groups:
            raise InputError(f"{where}: {name} does not exist; the groups are 1 to {made.groups}.")
        labels = len(self._source.task(origin).options)
        if made.groups > 1 and (not labels or labels % made.groups):
            raise InputError(
                f"{where}: {origin} has {labels or 'no'} labels, so it cannot be split into "
                f"{made.groups} equal groups of them."
            )
        return origin + name.removeprefix(made.origin).lower()

    def has_test(self, task: str) -> bool:
        return self._source.has_test(self._member(task).origin)

    def task(self, name: str) -> Task:
        made = self._member(name)
        origin = self._source.task(made.origin)
        if made.origin == name:
            return origin
        return replace(origin, name=name, shown_as=origin.name, permutation=made.permutation)

    def rows(self, task: str, part: Part) -> list[Row]:
        made = self._member(task)
        rows = self._source.rows(made.origin, part)
        if made.groups == 1:
            return rows
        options = self._source.task(made.origin).options
        size = len(options) // made.groups
        labels = options[(made.group - 1) * size :][:size]
        if not (own := [row for row in rows if row.label in labels]):
            raise InputError(f"{task}: no {part} row has one of its labels, {', '.join(labels)}.")
        return own

    def _member(self, name: str) -> Member:
        is_own = name.casefold() in map(str.casefold, self.task_names())
        return Member(name) if is_own else derived_names.member(name) or Member(name)
