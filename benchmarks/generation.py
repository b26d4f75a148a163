"""Answers to SuperNI's test rows: ours against stock `generate`, on the same weights.

    python -m benchmarks.generation --data SuperNI

The stock side is timed on batches in the file's sequence, as the published code has them, and on
batches sorted by length. Each takes the best of its batch sizes, task by task. Ours also works
out every row's loss, which the stock side does not.
"""

import argparse
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.meters import hardware, timed
from benchmarks.workload import DEVICE
from olora_ray.backbone.loading import load
from olora_ray.backbone.team import Team
from olora_ray.data import superni
from olora_ray.data.sources import SuperNI, open_source
from olora_ray.declarations import Execution
from olora_ray.engine.engine import Engine
from olora_ray.recipe import Evaluation, Examples
from olora_ray.runs.datasets import Datasets
from olora_ray.runs.models import inspect_model
from olora_ray.settings.schema import Settings


@torch.no_grad()
def stock(model: Any, rows: Examples, order: Sequence[int], size: int, limit: int) -> list[str]:
    tokenizer, network, said = model.tokenizer, model.network, {}
    side = "right" if network.config.is_encoder_decoder else "left"
    for batch in (order[start : start + size] for start in range(0, len(order), size)):
        sources = {"input_ids": [rows.sources[row].tolist() for row in batch]}
        inputs = tokenizer.pad(sources, padding_side=side, return_tensors="pt").to(DEVICE)
        tokens = network.generate(**inputs, max_new_tokens=limit, do_sample=False)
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
    model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
    engine = Engine(lambda: model, "olora", Execution(backend="torch"), Team(DEVICE))
    limit, totals, same = settings.max_target_tokens, np.zeros(3), []
    print(hardware())
    for task in superni.ORDERS["superni1"][:: args.every]:
        rows = datasets.by_id[datasets.id_of(task, "test", settings, info)]
        ours, answers = timed(
            engine.score, [], rows, Evaluation(task, "test", "", "generate", limit)
        )
        seconds = [ours]
        for key in (rows.ids.__getitem__, lambda row, own=rows: -len(own.sources[row])):
            order = sorted(range(len(rows)), key=key)
            best, texts = min(timed(stock, model, rows, order, n, limit) for n in args.sizes)
            seconds.append(best)
        totals += seconds
        same += list(answers.prediction == np.array(texts, dtype=object))
        print(f"{task}: {ours:.1f} s, against {seconds[1]:.1f} and {seconds[2]:.1f}", flush=True)
    for name, seconds in {"in the file's sequence": totals[1], "sorted": totals[2]}.items():
        print(f"{seconds / totals[0]:.2f} times as fast as stock {name}: {seconds:.0f} s")
    print(f"Ours: {totals[0]:.0f} s. {sum(same)} of {len(same)} answers are the same text.")


if __name__ == "__main__":
    main()
