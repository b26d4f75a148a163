"""The work and the output of `train`."""

import logging
from argparse import Namespace
from pathlib import Path

from olora_ray.cli import summary
from olora_ray.cli.choices import Choices
from olora_ray.cli.conduct import Study
from olora_ray.cluster.connection import open_cluster
from olora_ray.data.catalogue import Order
from olora_ray.methods.forms import OLORA
from olora_ray.search.runner import Runner
from olora_ray.settings.schedule import PUBLISHED, ScheduleFile
from olora_ray.settings.schema import Settings
from olora_ray.study.run import Run, Scored

log = logging.getLogger(__name__)


def train(arguments: Namespace) -> None:
    with open_cluster() as cluster:
        choices = Choices.of(arguments, cluster)
        orders = choices.orders()
        schedules = {order: _settings(choices, order) for order in orders}
        splits = choices.splits(orders)
        runs = [
            Run(order, seed, settings, "train", _label(choices), splits)
            for seed in choices.seeds()
            for order, settings in schedules.items()
        ]
        study = Study("train", choices, cluster, orders, [s.recipe() for s in schedules.values()])
        ended: list[Scored] = []

        def work(runner: Runner) -> None:
            runner.expect(runs)
            ended.extend(map(Scored.of, runner.complete(runs)))

        if not study.conduct(work, runs, parallel=len(runs)):
            return
    whole = sorted((s for s in ended if s.error is None), key=lambda s: runs.index(s.run))
    if whole:
        log.info("\nAccuracy%s:\n%s", choices.caveat, summary.table(_rows(whole)))
        summary.log_watched(whole, choices.caveat)
    ranked = sorted(whole, key=lambda scored: scored.metrics["validation"]["average_accuracy"])
    study.end({scored.run.order.name: scored.run_id for scored in ranked}, report=False)
    summary.require_success([scored.error for scored in ended])


def _settings(choices: Choices, order: Order) -> Settings:
    name = choices.arguments.schedule
    if name.casefold() in PUBLISHED:
        settings = choices.settings(order, version=name.casefold())
    else:
        values = ScheduleFile.read(name).for_order(order)
        settings = choices.settings(order, (values, name))
        settings.check_used(values, name)
    settings.check_used(choices.pinned, "--set")
    return settings


def _label(choices: Choices) -> str:
    """A schedule that the command line has changed does not go by its old name."""
    name = choices.arguments.schedule
    label = "published" if name.casefold() == "paper" else Path(name).stem
    telling = "lambda1", "lambda2", "rank", "energy", *OLORA
    changed = [f"{key}={value}" for key, value in choices.pinned.items() if key in telling]
    return ", ".join(changed if changed and label == "published" else [label, *changed])


def _rows(runs: list[Scored]) -> list[dict[str, object]]:
    return [
        {"run_id": scored.run_id, "order": scored.run.order.name, "seed": scored.run.seed}
        | ({"constraint": scored.run.settings.form} if scored.run.settings.form else {})
        | {"split": split, **summary.metrics(scored, split)}
        for scored in runs
        for split in scored.run.splits
    ]
