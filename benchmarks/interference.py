"""Follow a stored run's first task through its later stages, and hold `kfac`'s term against that.

    python -m benchmarks.interference RESULTS RUN --data CL_Benchmark --position 7

It prints CSV, with a row for each stage. All is measured on validation rows of the first task:

    accuracy   after the stage
    moved      the KL divergence of the answer's first token, from before the stage to after it
    kfac_term  what `kfac` takes it to be for the whole answer, from the task's statistics
"""

import argparse

import numpy as np
import torch
from torch import Tensor

from benchmarks.workload import DEVICE
from olora_ray.backbone.batch import Batch
from olora_ray.backbone.model import Model
from olora_ray.backbone.team import Team
from olora_ray.data.sources import open_source
from olora_ray.domain.evaluation import Evaluation
from olora_ray.domain.examples import Examples
from olora_ray.domain.stage import Stage
from olora_ray.engine.batching import TokenBudget, lengths_of, micro_batches
from olora_ray.engine.engine import Engine
from olora_ray.runs.datasets import Datasets
from olora_ray.settings.declarations import Execution
from olora_ray.studies.lookup import TrainedRun, find_run
from olora_ray.trained.loading import history, model_info, untrained


@torch.no_grad()
def first_token(model: Model, examples: Examples) -> Tensor:
    """Return the log-probabilities of each answer's first token, the longest row's first."""
    lengths = lengths_of(examples)
    parts = micro_batches(np.argsort(-lengths), lengths, TokenBudget.for_device(DEVICE))
    logits = [model.forward(Batch.of(examples, part, DEVICE))[:, 0] for part in parts]
    return torch.cat(logits).log_softmax(dim=-1)


def follow(run: TrainedRun, data: str, count: int) -> None:
    task, states = run.learned[0], history(run)
    settings = run.settings.updated({"validation_rows": count}, "--rows")
    datasets, info = Datasets(open_source(data)), model_info(run)
    trained = datasets.examples(task, "train", run.settings, info)
    held_out = datasets.examples(task, "validation", settings, info)
    if datasets.examples(task, "train", settings, info).id != trained.id:
        raise SystemExit(f"{task} has no {count} rows beside those that the run trained on.")
    model = untrained(run, run.row["precision"], DEVICE)
    engine = Engine(lambda: model, "olora", Execution(backend="torch"), Team(DEVICE))
    stage = Stage("", "", 1, task, run.row["seed"], trained.id, settings.stage(1))
    statistics = engine.statistics(states[:1], stage, trained, stage.settings.statistics)
    before = first_token(engine.after(states[:1]), held_out)
    print("position,task,accuracy,moved,kfac_term")
    for position, name in enumerate(run.learned, 1):
        now = states[:position]
        answers = engine.score(now, held_out, Evaluation(task, "validation", held_out.id))
        row = f"{position},{name},{100 * answers.correct.mean():.1f}"
        if position == 1:
            print(f"{row},,")
            continue
        after = first_token(engine.after(now), held_out)
        moved = float((before.exp() * (before - after)).sum(dim=-1).mean())
        print(f"{row},{moved:.4g},{engine.forecast(now[:-1], now, [statistics]):.4g}", flush=True)
        before = after


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", help="a store that has the run's weights")
    parser.add_argument("run", help="a run_id of the method olora")
    parser.add_argument("--data", required=True, help="a benchmark folder")
    parser.add_argument("--position", type=int, help="the last stage to look at")
    parser.add_argument("--rows", type=int, default=100)
    args = parser.parse_args()
    follow(find_run(args.results, args.run, position=args.position), args.data, args.rows)


if __name__ == "__main__":
    main()
