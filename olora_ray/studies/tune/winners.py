"""Save a search's winner as a schedule, and say how to run it again."""

from collections.abc import Sequence
from typing import Any

from olora_ray.data.benchmarks import superni
from olora_ray.data.orders import Order
from olora_ray.runs.planner import components_of
from olora_ray.runs.recording import settings_in_use
from olora_ray.runs.run import Run, RunResult
from olora_ray.runs.schedules import to_yaml
from olora_ray.search.problem import Problem
from olora_ray.settings.declarations import COMPONENT_SETTINGS, PER_TASK
from olora_ray.studies.replay import train_command
from olora_ray.studies.session import Session
from olora_ray.studies.study import Best


def winner_on(problem: Problem, order: Order) -> RunResult:
    """Return the winning trial's first run on one of the problem's orders."""
    assert problem.winner is not None
    return next(result for result in problem.winner if result.run.order == order)


def schedule_names(session: Session, problem: Problem, order: Order) -> list[str]:
    """List the settings that a winner's schedule holds: those searched, pinned or always shown."""
    run = winner_on(problem, order).run
    in_use = settings_in_use(session.planner, run)
    pinned = [name for name in session.inputs.pinned if name in PER_TASK]
    searched = problem.space.kind_of(winner_on(problem, problem.order).run.settings).names
    names = dict.fromkeys(["lambda1", "lambda2", "rank", *searched, *pinned])
    choices = [name for name in ("method", "trainable") if name in run.settings.named()]
    return [name for name in names if name in in_use] + choices


def save_winner(
    session: Session,
    winner: RunResult,
    accuracy: float,
    names: Sequence[str],
    file: str | None = None,
) -> Best:
    """Write the settings in `names` as a schedule. By default the file is named for the order."""
    order, settings, folder = winner.run.order, winner.run.settings, session.folder
    heading = (
        f"Found by study {folder.study}, as run {winner.run_id}.\n"
        f"Model: {session.planner.model(settings.model).name}. Data: {session.inputs.source.name}."
    )
    schedule = to_yaml(settings, order, names, heading)
    folder.save(f"winners/{winner.run_id}.yaml", schedule)  # No later winner replaces this copy.
    saved = folder.save(file or _file_name(order), schedule)
    values = _pinned(session, winner.run) | settings.model_dump(mode="json", include=set(names))
    return Best(winner.run_id, order.name, accuracy, values, saved)


def how_to_replay(session: Session, winner: Run, best: Best) -> str:
    """Say where the winner's schedule is, and give the `train` command that runs it again."""
    arguments = session.inputs.arguments
    command = train_command(
        session.inputs.record(),
        winner.order.name,
        settings=_pinned(session, winner),
        schedule=best.schedule,
        seed=arguments.seed,
        results=arguments.results,
        local=arguments.local,
    )
    return f"Saved as {best.schedule}\nReplay it: {command}"


def _pinned(session: Session, winner: Run) -> dict[str, Any]:
    """Return the settings of `--set`, without those of the strategy and of other unused parts."""
    components = components_of(winner, session.planner.datasets, strategy=None)
    idle = set(COMPONENT_SETTINGS).difference(*(component.settings for component in components))
    return {name: value for name, value in session.inputs.pinned.items() if name not in idle}


def _file_name(order: Order) -> str:
    if order.name.isdecimal():
        return f"best-order{order.name}.yaml"
    return f"best-{order.name}.yaml" if order.name in superni.ORDERS else "best.yaml"
