"""The SuperNI stream of Zhao et al. (SAPT, 2024), on the tasks of Wang et al. (2022)."""

from pathlib import Path

from olora_ray.utils.yaml_files import read_mapping

NAME = "superni"
COMMIT = "52a52b920324c656bdb6dac08e43dc600ba22f21"
URL = f"https://raw.githubusercontent.com/circle-hit/SAPT/{COMMIT}/CL_Benchmark/SuperNI"
PROMPT = (
    "Definition: {instruction}\n\nNow complete the following example -\nInput: {text}\nOutput: "
)
SETTINGS = {"max_source_tokens": 512, "max_target_tokens": 50}

TASKS = read_mapping(Path(__file__).with_name("superni.yaml"))
ORDERS: dict[str, tuple[str, ...]] = {
    f"{NAME}{number}": tuple(sorted(TASKS, key=lambda task: TASKS[task]["places"][number - 1]))
    for number in (1, 2)
}
