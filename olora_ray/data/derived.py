"""Derived tasks: a task's labels in groups, or its text under permutations of the vocabulary.

Each has the prompt of the task that it comes from, so nothing tells a model which one it is.
"""

from dataclasses import replace

from olora_ray.data import derived_names
from olora_ray.data.base import Source
from olora_ray.data.derived_names import Derivation
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.errors import InputError, choose


class WithDerivedTasks(Source):
    """A source that also has every task that can be derived from the tasks of another."""

    def __init__(self, source: Source) -> None:
        self._source, self.name = source, source.name

    def task_names(self) -> list[str]:
        return self._source.task_names()

    def find(self, name: str, where: str) -> str:
        """Check that a task exists, and return its name as the tables spell it."""
        derivation = self._derivation(name)
        origin = choose(derivation.origin, self.task_names(), "task", where)
        if derivation.origin == name:
            return origin
        if derivation.group > derivation.groups:
            raise InputError(
                f"{where}: {name} does not exist; the groups are 1 to {derivation.groups}."
            )
        labels = len(self._source.task(origin).options)
        if derivation.groups > 1 and (not labels or labels % derivation.groups):
            raise InputError(
                f"{where}: {origin} has {labels or 'no'} labels, so it cannot be split into "
                f"{derivation.groups} equal groups of them."
            )
        return origin + name.removeprefix(derivation.origin).lower()

    def has_test(self, task: str) -> bool:
        return self._source.has_test(self._derivation(task).origin)

    def is_own(self, task: str) -> bool:
        return self._source.is_own(self._derivation(task).origin)

    def overlap_rows(self, task: str) -> int | None:
        return self._source.overlap_rows(self._derivation(task).origin)

    def task(self, name: str) -> Task:
        derivation = self._derivation(name)
        origin = self._source.task(derivation.origin)
        if derivation.origin == name:
            return origin
        return replace(origin, name=name, shown_as=origin.name, permutation=derivation.permutation)

    def rows(self, task: str, part: Part) -> list[Row]:
        derivation = self._derivation(task)
        rows = self._source.rows(derivation.origin, part)
        if derivation.groups == 1:
            return rows
        options = self._source.task(derivation.origin).options
        size = len(options) // derivation.groups
        labels = options[(derivation.group - 1) * size :][:size]
        if not (own := [row for row in rows if row.label in labels]):
            raise InputError(f"{task}: no {part} row has one of its labels, {', '.join(labels)}.")
        return own

    def _derivation(self, name: str) -> Derivation:
        """Parse a name. The source's own tasks never count as derived, whatever their names."""
        is_own = name.casefold() in map(str.casefold, self.task_names())
        return Derivation(name) if is_own else derived_names.derivation(name) or Derivation(name)
