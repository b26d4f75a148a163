"""The 15 tasks and six orders of the O-LoRA benchmark (Wang et al., 2023, arXiv 2310.14152)."""

from pathlib import Path

from olora_ray.data.tasks import Task
from olora_ray.utils.yaml_files import read_mapping

_FILE = read_mapping(Path(__file__).with_name("olora.yaml"))

INSTRUCTIONS: dict[str, str] = _FILE["instructions"]
BENCHMARK = {
    name: Task(name, instruction=INSTRUCTIONS[entry["family"]], **entry)
    for name, entry in _FILE["tasks"].items()
}
ORDERS: dict[int, tuple[str, ...]] = {n: tuple(tasks) for n, tasks in _FILE["orders"].items()}
