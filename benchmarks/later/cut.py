"""Whether a stream that is cut in two ends with the weights of the unbroken one."""

import pandas as pd
from safetensors.torch import load_file

from benchmarks.later.bench import KFAC, Bench, show
from olora_ray.runs.adapter_import import WEIGHTS

OLD, NEW = ["SST-2", "QQP"], ["dbpedia", "agnews"]


def run(bench: Bench) -> None:
    settings = KFAC | {
        "train_rows": 64,
        "statistics_rows": 32,
        "validation_rows": 1,
        "test_rows": 1,
    }
    whole = load_file(bench.export(bench.train(OLD + NEW, settings, "unbroken")).folder / WEIGHTS)
    with bench.only(OLD) as data:
        first = bench.train(OLD, settings, "cut", data=data)
    export = bench.export(first, statistics=True).folder
    with bench.only(NEW) as data:
        later = {
            "the store": bench.train(NEW, {}, "cut", data=data, after=first.run_ids[0]),
            "an export, in a fresh store": bench.train(NEW, {}, "fresh", data=data, after=export),
        }
    rows = {}
    for name, study in later.items():
        ours = load_file(bench.export(study).folder / WEIGHTS)
        rows[name] = max(float((ours[key] - whole[key]).abs().max()) for key in whole)
    show(pd.DataFrame({"largest difference of a weight": rows}), "g")
