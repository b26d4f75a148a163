"""`tasks/<id>.json`: the definition of a task, kept under a hash of its content."""

from collections.abc import Iterable

from olora_ray.data.tasks import Task
from olora_ray.domain import ids
from olora_ray.store.files import Files


def name_of(task_id: str) -> str:
    return f"tasks/{task_id}.json"


def save_tasks(files: Files, tasks: Iterable[Task]) -> None:
    """Store the definition of each task that the store lacks."""
    for task in tasks:
        if read_task(files, task.id) is None:
            files.write_json(name_of(task.id), task.record())


def read_task(files: Files, task_id: str) -> Task | None:
    """Return a stored task, or None if its file is missing or damaged."""
    content = files.read_json(name_of(task_id))
    return Task(**content) if content and ids.task_id(content) == task_id else None
