"""The interface of everything that supplies tasks and their rows."""

from abc import ABC, abstractmethod

from olora_ray.data.tasks import Part, Row, Task


class Source(ABC):
    """A collection of tasks, such as a benchmark or a user's folder."""

    name: str
    """The value of the `data_source` column."""

    @abstractmethod
    def task_names(self) -> list[str]:
        """Return the names of its tasks, without reading any rows."""

    @abstractmethod
    def task(self, name: str) -> Task:
        """Return a task's prompt, options and metric."""

    @abstractmethod
    def rows(self, task: str, part: Part) -> list[Row]:
        """Return all training or test rows of a task."""

    def has_test(self, task: str) -> bool:
        return True

    def is_own(self, task: str) -> bool:
        """Say whether a task is the user's own, so that the token limits follow its rows."""
        return False

    def overlap_rows(self, task: str) -> int | None:
        """Count the rows that were left out to keep training and test rows apart.

        None means that the task's split is used as it is.
        """
        return None

    def subjects(self, task: str) -> list[str]:
        """Return the subject of each test row, or nothing if the task has no subjects."""
        return []


class NoTasks(Source):
    """The source of a command that names no data."""

    name = ""

    def task_names(self) -> list[str]:
        return []

    def task(self, name: str) -> Task:
        raise KeyError(name)

    def rows(self, task: str, part: Part) -> list[Row]:
        raise KeyError(task)
