"""`train`: one schedule through each order, on each seed."""

from collections.abc import Sequence
from pathlib import Path

from olora_ray.analysis.formats import rows_as_terminal
from olora_ray.data.orders import Order
from olora_ray.domain.ids import train_fingerprint
from olora_ray.execution.opening import open_backend
from olora_ray.methods.forms import OLORA
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.schedules import PUBLISHED, ScheduleFile
from olora_ray.runs.settings import Settings
from olora_ray.settings.declarations import COMPONENT_SETTINGS
from olora_ray.studies import summary
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.naming import Identity
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.studies.session import Session
from olora_ray.studies.sizing import Workload
from olora_ray.studies.study import Study


@with_plugins
def train(arguments: TrainArguments) -> Study:
    """Run one schedule through each order on each seed, and sum up the accuracy."""
    with open_backend(local=arguments.local) as backend:
        inputs = Inputs.of(arguments, backend)
        orders = inputs.orders()
        schedule = str(arguments.schedule)
        by_order = {order: _settings(inputs, schedule, order) for order in orders}
        label = _label(inputs, schedule)
        splits = inputs.splits(orders, by_order[orders[0]])
        runs = [
            Run(order, seed, settings, "train", label, splits)
            for seed in inputs.seeds()
            for order, settings in by_order.items()
        ]
        named = [settings.named() for settings in by_order.values()]
        session = Session(inputs, Identity("train", orders, train_fingerprint(named), named), runs)
        with session.running(Workload(runs, parallel=len(runs))) as runner:
            runner.require_weights(runs)
            runner.expect(runs)
            runner.complete(runs)
    if arguments.dry_run:
        return session.dry_study()

    ended = sorted(runner.completed, key=lambda scored: runs.index(scored.run))
    whole = [scored for scored in ended if scored.error is None]
    session.end(_best_on_each_order(whole))
    accuracy = f"Accuracy{inputs.caveat}:\n{_table(whole)}" if whole else ""
    by_task = summary.tasks(whole, splits[-1], inputs.datasets, inputs.caveat)
    study = session.summed_up(
        [accuracy, by_task, summary.failures(ended), summary.watched(whole, inputs.caveat)]
    )
    summary.require_success([scored.error for scored in ended])
    return study


def _settings(inputs: Inputs, schedule: str, order: Order) -> Settings:
    if schedule.casefold() in PUBLISHED:
        settings = inputs.settings(order, version=schedule.casefold())
    else:
        values = ScheduleFile.read(schedule).for_order(order)
        settings = inputs.settings(order, (values, schedule))
        settings.check_used(values, schedule)
    settings.check_used(inputs.pinned, "--set")
    return settings


def _label(inputs: Inputs, schedule: str) -> str:
    """Name the runs for their schedule, and for what `--set` has changed of it."""
    label = "published" if schedule.casefold() == "paper" else Path(schedule).stem
    telling = "lambda1", "lambda2", "rank", "energy", *OLORA, *COMPONENT_SETTINGS
    changed = [f"{key}={value}" for key, value in inputs.pinned.items() if key in telling]
    return ", ".join(changed if changed and label == "published" else [label, *changed])


def _best_on_each_order(runs: Sequence[RunSummary]) -> dict[str, str]:
    """Choose by validation accuracy, or without validation rows the first seed. Never by test."""
    if all("validation" in scored.metrics for scored in runs):
        ranked = sorted(runs, key=lambda scored: scored.metrics["validation"]["average_accuracy"])
    else:
        ranked = list(reversed(runs))
    return {scored.run.order.name: scored.run_id for scored in ranked}


def _table(runs: Sequence[RunSummary]) -> str:
    return rows_as_terminal(
        [
            {"run_id": scored.run_id, "order": scored.run.order.name, "seed": scored.run.seed}
            | {"constraint": scored.run.settings.form, "split": split}
            | summary.metrics(scored, split)
            for scored in runs
            for split in scored.run.splits
        ]
    )
