"""`train`: one schedule through each order, on each seed."""

from collections.abc import Sequence

from olora_ray.analysis.formats import rows_as_terminal
from olora_ray.data.orders import Order
from olora_ray.domain.ids import train_fingerprint
from olora_ray.execution.opening import open_backend
from olora_ray.runs.run import Run, RunSummary
from olora_ray.runs.schedules import PUBLISHED, ScheduleFile
from olora_ray.runs.settings import Settings
from olora_ray.studies import labels, summary
from olora_ray.studies.arguments import TrainArguments
from olora_ray.studies.best_runs import best_runs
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
        label = labels.label_of(inputs, schedule, orders[0], by_order[orders[0]])
        in_id = labels.label_in_id(inputs, schedule)
        splits = inputs.splits(orders, by_order[orders[0]])
        runs = [
            Run(order, seed, settings, "train", label, splits, label_in_id=in_id)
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
    current = session.folder.winners | {scored.run.order.name: scored.run_id for scored in whole}
    results = session.results() if whole else None
    winners = best_runs(results, current.values()) if results else {}
    session.end(winners, summary.total_failure(ended))
    accuracy = f"Accuracy{inputs.caveat}:\n{_table(whole)}" if whole else ""
    run_ids = {runs[0].label: [scored.run_id for scored in whole]}
    by_task = summary.tasks(results, run_ids, splits[-1], inputs.caveat) if results else ""
    return session.summed_up(
        [accuracy, by_task, summary.failures(ended), summary.watched(whole, inputs.caveat)]
    )


def _settings(inputs: Inputs, schedule: str, order: Order) -> Settings:
    if schedule.casefold() in PUBLISHED:
        settings = inputs.settings(order, version=schedule.casefold())
    else:
        values = ScheduleFile.read(schedule).for_order(order)
        settings = inputs.settings(order, (values, schedule))
        settings.check_used(values, schedule)
    settings.check_used(inputs.pinned, "--set")
    return settings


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
