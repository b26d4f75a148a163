"""`ablate`: a plan's variants, each against its base run."""

from collections.abc import Mapping

from olora_ray.execution.opening import open_backend
from olora_ray.studies import summary
from olora_ray.studies.ablate.ablation import Ablation
from olora_ray.studies.ablate.plan import Plan
from olora_ray.studies.arguments import AblateArguments
from olora_ray.studies.inputs import Inputs
from olora_ray.studies.keywords import listed
from olora_ray.studies.plugin_checks import with_plugins
from olora_ray.studies.session import Session
from olora_ray.studies.study import Study


@with_plugins
def ablate(arguments: AblateArguments) -> Study:
    """Run a plan's base and variants, and sum up how each variant differs from its twin."""
    given = arguments.plan if isinstance(arguments.plan, Mapping) else str(arguments.plan)
    with open_backend(local=arguments.local) as backend:
        inputs = Inputs.of(arguments, backend)
        ablation = Ablation(Plan.read(given, inputs.preset_name), inputs, listed(arguments.only))
        session = Session(inputs, ablation.identity(), ablation.examples())
        with session.running(ablation.workload(session.planner)) as runner:
            ablation.run(runner)
    if arguments.dry_run:
        return session.dry_study()

    ended = sorted(runner.completed, key=lambda scored: ablation.labels.index(scored.run.label))
    session.end({}, summary.total_failure(ended))
    report = session.report()
    split = ablation.splits[-1]
    text = []
    for order in ablation.orders:
        if report and any(scored.run.order == order for scored in ended):
            table = summary.contrasts(report.results, ablation.labels, split, order, ahead=False)
            text.append(f"Accuracy on {split}, {order}{inputs.caveat}:\n{table}")
    if report:
        whole = report.results.runs[report.results.runs.whole]
        run_ids = {label: whole.run_id[whole.label == label] for label in ablation.labels}
        text.append(summary.tasks(report.results, run_ids, split, inputs.caveat))
    text.append(summary.watched([scored for scored in ended if not scored.error], inputs.caveat))
    return session.summed_up(text, report)
