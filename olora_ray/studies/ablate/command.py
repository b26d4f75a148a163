"""`ablate`: a plan's variants, each against its base run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from olora_ray.analysis.results import Results
from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.execution.ray.cluster import open_cluster
from olora_ray.runs.run import RunSummary
from olora_ray.runs.settings import Settings
from olora_ray.studies import summary
from olora_ray.studies.ablate.ablation import Ablation
from olora_ray.studies.ablate.plan import Plan
from olora_ray.studies.arguments import AblateArguments
from olora_ray.studies.inputs import RunOptions
from olora_ray.studies.naming import VARIANT
from olora_ray.studies.session import Experiment, Identity
from olora_ray.studies.study import Study


def ablate(arguments: AblateArguments) -> Study:
    given = arguments.plan if isinstance(arguments.plan, Mapping) else str(arguments.plan)
    with open_cluster() as cluster:
        options = RunOptions.of(arguments, cluster)
        plan = Plan.read(given, options.preset_name)
        orders = options.orders(plan.orders, plan.tasks, plan.where)
        for order in orders:
            plan.check_fits(order)

        def settings(order: Order, changes: Mapping[str, Any]) -> Settings:
            base = plan.base, f"{plan.where}: base"
            return options.settings(order, base, variant=(changes, plan.where))

        seeds = options.seeds(plan.seeds)
        ablation = Ablation(plan, orders, settings, seeds, options.splits(orders))
        ablation.check_used(options.pinned, "--set")
        recipes = [settings(order, {}).named() for order in orders]
        variants = {VARIANT + variant.label: variant.changes for variant in plan.variants}
        identity = Identity((recipes, plan.variants), recipes, variants)
        experiment = Experiment(
            f"ablate-{plan.name}", options, cluster, orders, identity, ablation.examples()
        )
        runs, ended = ablation.runs(experiment.planner), list[RunSummary]()
        if not experiment.run(
            lambda runner: ended.extend(ablation.run(runner)),
            runs,
            parallel=len(runs),
            unknown=ablation.later_stages(),
        ):
            return experiment.planned()
    labels, split = [Label.BASE, *(variant.label for variant in plan.variants)], ablation.splits[-1]
    ended.sort(key=lambda scored: labels.index(scored.run.label))

    def on(order: Order, results: Results) -> str:
        table = summary.contrasts(results, labels, split, order, ahead=False)
        return f"Accuracy on {split}, {order}{options.caveat}:\n{table}"

    begun = [order for order in orders if any(scored.run.order == order for scored in ended)]
    watched = summary.watched([scored for scored in ended if not scored.error], options.caveat)
    study = experiment.end([*(partial(on, order) for order in begun), watched], {}, report=True)
    summary.require_success([scored.error for scored in ended])
    return study
