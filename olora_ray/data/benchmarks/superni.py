"""The SuperNI benchmark of Zhao et al. (SAPT, 2024), on the tasks of Wang et al. (2022)."""

import os
from functools import cache, partial
from pathlib import Path

from olora_ray.data.base import Source
from olora_ray.data.benchmarks.download import Download
from olora_ray.data.custom.task import OwnTask
from olora_ray.data.tasks import Part, Row, Task
from olora_ray.utils.cache import cache_folder
from olora_ray.utils.yaml_files import read_mapping

NAME = "superni"
COMMIT = "52a52b920324c656bdb6dac08e43dc600ba22f21"
URL = f"https://raw.githubusercontent.com/circle-hit/SAPT/{COMMIT}/CL_Benchmark/SuperNI"
SETTINGS = {"max_source_tokens": 512, "max_target_tokens": 50}

TASKS = read_mapping(Path(__file__).with_name("superni.yaml"))
ORDERS: dict[str, tuple[str, ...]] = {
    f"{NAME}{number}": tuple(sorted(TASKS, key=lambda task: TASKS[task]["places"][number - 1]))
    for number in (1, 2)
}


class SuperNI(Source):
    """SuperNI's tasks, each downloaded when it is first used."""

    name = NAME

    def __init__(self, download: Download | None = None) -> None:
        url = os.environ.get("OLORA_RAY_SUPERNI_URL") or URL
        self._download = download or Download(url, cache_folder() / NAME / COMMIT, TASKS)
        self._tasks = {
            name: OwnTask(self._download.folder, name, None, published=True) for name in TASKS
        }
        self._fetch = cache(partial(self._download.fetch, ""))

    def task_names(self) -> list[str]:
        return list(self._tasks)

    def task(self, name: str) -> Task:
        self._fetch(name, "train")
        return self._tasks[name].task

    def rows(self, task: str, part: Part) -> list[Row]:
        self._fetch(task, "train")
        self._fetch(task, part)
        return self._tasks[task].rows(part)
