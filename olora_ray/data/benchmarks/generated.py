"""The source of the demo's tasks, which `demo_tasks.py` generates."""

from olora_ray.data.base import Source
from olora_ray.data.benchmarks.demo_tasks import generate
from olora_ray.data.benchmarks.olora import BENCHMARK
from olora_ray.data.tasks import Part, Row, Task


class Generated(Source):
    """Stand-ins for the 15 tasks. Their numbers show that the tool works, and nothing else."""

    name = "generated"

    def task_names(self) -> list[str]:
        return list(BENCHMARK)

    def task(self, name: str) -> Task:
        return Task(name, BENCHMARK[name].family, options=generate(name)[0])

    def rows(self, task: str, part: Part) -> list[Row]:
        _, train, test = generate(task)
        return [Row(i, *row) for i, row in enumerate(train if part == "train" else test)]
