"""`train`: one schedule through each order, on each seed."""

from pathlib import Path

from olora_ray.data.orders import Order
from olora_ray.execution.ray.cluster import open_cluster
from olora_ray.execution.runner import Runner
from olora_ray.methods.forms import OLORA
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.schedules import PUBLISHED, ScheduleFile
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import COMPONENT_SETTINGS
from olora_ray.studies import summary
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.session import Experiment, Identity
from olora_ray.studies.study import Study


def train(arguments: TrainArguments) -> Study:
    schedule = str(arguments.schedule)
    with open_cluster() as cluster:
        options = RunOptions.of(arguments, cluster)
        orders = options.orders()
        schedules = {order: _settings(options, schedule, order) for order in orders}
        splits = options.splits(orders)
        runs = [
            Run(order, seed, settings, "train", _label(options, schedule), splits)
            for seed in options.seeds()
            for order, settings in schedules.items()
        ]
        recipes = [settings.named() for settings in schedules.values()]
        identity = Identity((recipes,), recipes)
        experiment = Experiment("train", options, cluster, orders, identity, runs)
        ended: list[RunSummary] = []

        def work(runner: Runner) -> None:
            runner.require_weights(runs)
            runner.expect(runs)
            ended.extend(map(RunSummary.of, runner.complete(runs)))

        if not experiment.run(work, runs, parallel=len(runs)):
            return experiment.planned()
    whole = sorted((s for s in ended if s.error is None), key=lambda s: runs.index(s.run))
    text = [f"Accuracy{options.caveat}:\n{summary.table(_rows(whole))}"] if whole else []
    text.append(summary.failures(ended))
    text.append(summary.watched(whole, options.caveat))
    ranked = sorted(whole, key=lambda scored: scored.metrics["validation"]["average_accuracy"])
    study = experiment.end(text, {s.run.order.name: s.run_id for s in ranked}, report=False)
    summary.require_success([scored.error for scored in ended])
    return study


def _settings(options: RunOptions, schedule: str, order: Order) -> Settings:
    if schedule.casefold() in PUBLISHED:
        settings = options.settings(order, version=schedule.casefold())
    else:
        values = ScheduleFile.read(schedule).for_order(order)
        settings = options.settings(order, (values, schedule))
        settings.check_used(values, schedule)
    settings.check_used(options.pinned, "--set")
    return settings


def _label(options: RunOptions, schedule: str) -> str:
    """A schedule that `--set` has changed does not go by its old name."""
    label = "published" if schedule.casefold() == "paper" else Path(schedule).stem
    telling = "lambda1", "lambda2", "rank", "energy", *OLORA, *COMPONENT_SETTINGS
    changed = [f"{key}={value}" for key, value in options.pinned.items() if key in telling]
    return ", ".join(changed if changed and label == "published" else [label, *changed])


def _rows(runs: list[RunSummary]) -> list[dict[str, object]]:
    return [
        {"run_id": scored.run_id, "order": scored.run.order.name, "seed": scored.run.seed}
        | ({"constraint": scored.run.settings.form} if scored.run.settings.form else {})
        | {"split": split, **summary.metrics(scored, split)}
        for scored in runs
        for split in scored.run.splits
    ]
