"""The winner of an earlier call, which stands until a search that ends finds a better one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from olora_ray.data.orders import Order
from olora_ray.domain.labels import Label
from olora_ray.execution.runner import Runner
from olora_ray.search.problem import Problem, StoppedError, TrialResult, is_complete, run_all
from olora_ray.store.tables import read_part


@contextmanager
def defending(problem: Problem, runner: Runner, *, contends: bool = True) -> Iterator[None]:
    """Around a strategy: leaves the right winner in `problem`, with all of its weights.

    The strategy is not told of the standing winner, so it takes the steps that it would in a new
    study, and can be repeated.
    """
    standing = _standing(problem, runner)
    try:
        yield
    except StoppedError:
        problem.winner = standing or problem.winner
        raise
    found, value = problem.winner, problem.objective.value
    if standing and (found is None or (contends and value(standing) >= value(found))):
        problem.winner = standing
    if problem.winner and runner.require_weights(runs := [o.run for o in problem.winner]):
        (again,) = run_all(runner, [runs])
        runner.record(again)
        runner.release(again)
        problem.winner = again if is_complete(again) else None


def _standing(problem: Problem, runner: Runner) -> TrialResult | None:
    """Its schedule on today's seeds and rows. Unless those have changed, it is all stored."""
    winners = runner.folder.winners
    # A curriculum's winner is on an order of its own making.
    run_id = winners.get(problem.order.name, next(iter(winners.values()), None))
    if run_id is None or (stored := read_part(runner.folder.files, "runs", run_id)) is None:
        return None
    (row,) = stored[0].to_pylist()
    order = Order.of(row["tasks"])
    if order != problem.order and row["label"] != Label.CURRICULUM:
        return None
    names = {"lambda1", "lambda2", "rank", *problem.space.names}
    values = {name: row[name] for name in names if row.get(name) is not None}
    settings = problem.space.base.updated(values, f"run {run_id}")
    about = {"role": row["role"], "trial": row["trial"], "matrix": row["matrix"]}
    runs = problem.runs(settings, row["label"], **about)
    if row["role"] == "baseline":
        runs = problem.baseline_runs()
    elif order != problem.order:
        runs = [replace(run, order=order) for run in runs]
    (trial,) = run_all(runner, [runs])
    runner.record(trial)
    return trial if is_complete(trial) else None
