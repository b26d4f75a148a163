"""Answers to SuperNI's test rows: ours against stock `generate`, on the same weights.

    python -m benchmarks.generation --data SuperNI

The stock side is timed on batches in the file's sequence, as the published code has them, and on
batches sorted by length. Each takes the best of its batch sizes, task by task.
The model is untrained. "With losses" is all of scoring, which the stock side does not do.
"""

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.meters import hardware, timed
from benchmarks.workload import DEVICE
from olora_ray.backbone.loading import auto_class, load
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.data.benchmarks import superni
from olora_ray.data.sources import SuperNI, open_source
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.engine.batching import TokenBudget
from olora_ray.engine.engine import Engine
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.models import inspect_model
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import Execution
from olora_ray.trained.generation import generated

LIMIT = superni.SETTINGS["max_target_tokens"]


@torch.no_grad()
def ours(model: Model, rows: Examples) -> list[str]:
    said = generated(model, rows, LIMIT, TokenBudget.for_generation(DEVICE))
    return [said[row] for row in rows.ids]


@torch.no_grad()
def stock(
    network: Any, tokenizer: Any, rows: Examples, order: Sequence[int], size: int
) -> list[str]:
    said: dict[int, str] = {}
    side = "right" if network.config.is_encoder_decoder else "left"
    for batch in (order[start : start + size] for start in range(0, len(order), size)):
        sources = {"input_ids": [rows.sources[row].tolist() for row in batch]}
        inputs = tokenizer.pad(sources, padding_side=side, return_tensors="pt").to(DEVICE)
        tokens = network.generate(**inputs, max_new_tokens=LIMIT, do_sample=False)
        new = tokens[:, inputs["input_ids"].shape[1] :] if side == "left" else tokens
        said |= dict(zip(batch, tokenizer.batch_decode(new, skip_special_tokens=True), strict=True))
    return [said[row].strip() for row in range(len(rows))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a copy of SuperNI (default: download it)")
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--rows", type=int, default=100, help="at most, of each task")
    parser.add_argument("--every", type=int, default=1, help="take every so many-th task")
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 64])
    args = parser.parse_args()
    info, settings = inspect_model(args.model), Settings(**superni.SETTINGS, test_rows=args.rows)
    datasets = Datasets(open_source(args.data) if args.data else SuperNI())
    model = load(info.base(), DEVICE)
    network = auto_class(model.network.config).from_pretrained(args.model, dtype=torch.float32)
    tokenizer = info.tokenizer
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    engine = Engine(lambda: model, "olora", Execution(backend="torch"), Team(DEVICE))
    generate, totals, same = partial(stock, network.to(DEVICE), tokenizer), np.zeros(4), []
    print(f"{hardware()}\nSeconds: ours, ours with losses, stock, stock sorted by length")
    for task in superni.ORDERS["superni1"][:: args.every]:
        rows = datasets.by_id[datasets.id_of(task, "test", settings, info)]
        alone, said = timed(ours, model, rows)
        how = Evaluation(task, "test", "", "generate", LIMIT)
        seconds = [alone, timed(engine.score, [], rows, how)[0]]
        for keys in (rows.ids, [-len(source) for source in rows.sources]):
            order = np.argsort(keys).tolist()
            best, texts = min(timed(generate, rows, order, size) for size in args.sizes)
            seconds.append(best)
        totals += seconds
        same += map(str.__eq__, said, texts)
        print(f"{task}: {np.round(seconds, 1)}", flush=True)
    print(f"All: {totals.round(1)}. {sum(same)} of {len(same)} answers are the same text.")
    for name, seconds in {"stock": totals[2], "stock sorted by length": totals[3]}.items():
        ratios = seconds / totals[:2]
        print(f"{ratios[0]:.2f} times as fast as {name}; {ratios[1]:.2f} with losses")


if __name__ == "__main__":
    main()
